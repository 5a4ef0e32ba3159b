"""Schemathesis, seeded and bounded, against the adapter's own OpenAPI document."""

import subprocess
from pathlib import Path

import pytest

from tests.support.adapter import SECRET
from tests.support.processes import virtualenv
from tests.support.shop import Shop

pytestmark = pytest.mark.clients
FUZZER = Path(__file__).parent / "fuzzer"


@pytest.fixture(scope="session")
def programs():
    return virtualenv("schemathesis", FUZZER / "requirements.txt")


def test_the_document_is_valid_openapi(programs, adapter, tmp_path):
    (tmp_path / "openapi.json").write_bytes(adapter.http("").get("/openapi.json").content)

    subprocess.run([programs / "openapi-spec-validator", tmp_path / "openapi.json"], check=True)


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "selection",
    [
        ["--include-tag", "agent", "--include-tag", "server"],
        # The other bases differ in these operations alone.
        ["--include-operation-id-regex", "^(plain|stateful)_(createResponse|listInputItems|cancelResponse)$"],
    ],
    ids=["every-route", "other-bases"],
)
def test_no_request_crashes_it_or_gets_an_undescribed_reply(
    programs, serve, engine, bare_env, tmp_path, selection
):
    adapter = serve(agents={"support": {"engine": "workflow", "url": f"{engine.url}/run"}})
    shop = Shop(adapter.http())
    known = {
        "SCHEMATHESIS_HOOKS": str(FUZZER / "hooks.py"),
        "SECRET": SECRET,
        "RESPONSE_ID": shop.say(model="support").id,
        "THREAD_ID": shop.http.get("/threads").json()["data"][0]["id"],
        "FILE_ID": shop.http.post("/files", files={"file": ("a.txt", b"hi")}).json()["id"],
    }
    command = [programs / "schemathesis", "--config-file", FUZZER / "schemathesis.toml", "run"]
    command += [f"{adapter.url}/openapi.json", *selection]

    result = subprocess.run(command, cwd=tmp_path, env=bare_env | known, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
    print(result.stdout)
    assert len(engine.requests) > 50, "too few requests became turns"
