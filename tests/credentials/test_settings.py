"""What `adapter check` says of `auth` and `proxy`, and the page that describes them."""

import subprocess
import sys

import pytest

from adapter.cli import main
from tests.support.toml import inline

KEY = '[[keys]]\nname = "k"\nsecret = "s"\n'
OAUTH2 = {"kind": "oauth2", "token_url": "http://127.0.0.1:1/t", "client_id": "c", "client_secret": "hunter2"}
CLOUDS = {"aws": "botocore", "google": "google.auth", "azure": "azure.identity"}


@pytest.fixture
def check(tmp_path, capsys):
    def run(text="", **settings):
        agent = {"engine": "workflow", "url": "http://127.0.0.1:1/run", **settings}
        (tmp_path / "a.toml").write_text(f"agents.plain = {inline(agent)}\n{KEY}{text}")
        return main(["check", "--config", str(tmp_path / "a.toml")]), capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"auth": {}}, "auth: missing setting `kind`"),
        ({"auth": {"kind": "oauth"}}, "auth.kind: Invalid value 'oauth'"),
        ({"auth": {"kind": "file"}}, "missing setting `path`"),
        ({"auth": OAUTH2 | {"scopes": "a"}}, "unknown setting `scopes`"),
        ({"auth": OAUTH2 | {"client_secret": ""}}, "auth.client_secret"),
        ({"auth": OAUTH2 | {"token_url": "login.example/t"}}, "`token_url` must be"),
        ({"auth": OAUTH2 | {"header": "a b"}}, "not a header name"),
        ({"auth": OAUTH2 | {"header": "Content-Length"}}, "cannot carry a token"),
        ({"auth": OAUTH2, "headers": {"AUTHORIZATION": "hunter2"}}, "`auth` sets the header Authorization"),
        ({"auth": OAUTH2 | {"header": "x-a"}, "forward_headers": ["X-A"]}, "`auth` sets the header x-a"),
        ({"auth": {"kind": "aws"}}, "auth.region: must be set"),
        ({"auth": {"kind": "aws", "secret_access_key": "hunter2"}}, "needs both"),
        ({"auth": {"kind": "aws", "session_token": "hunter2"}}, "`session_token` needs"),
        ({"auth": {"kind": "aws", "region": "eu west"}}, "`region` must be one word"),
        ({"auth": {"kind": "aws", "access_key_id": "a\n", "secret_access_key": "hunter2"}}, "one word"),
        ({"auth": {"kind": "google", "scope": "a", "audience": "b"}}, "not both"),
        ({"auth": {"kind": "google", "credentials_file": "absent"}}, "cannot be read"),
        ({"auth": {"kind": "google", "credentials_file": "a.toml"}}, "not a service account's key"),
        ({"auth": {"kind": "azure", "client_secret": "hunter2"}}, "needs `tenant_id`"),
        ({"auth": {"kind": "azure", "authority": "http://127.0.0.1:1"}}, "https://"),
        ({"auth": OAUTH2, "url": "http://☃..example/"}, "is not a URL"),
        *(
            ({"proxy": url}, "`proxy` must be")
            for url in (
                "",
                "proxy:3128",
                "socks5://u:hunter2@h:1",
                "http://u:hunter2/x@h:1",
                "http://h:1/a.pac",
            )
        ),
        ({"proxy": "http://u:hunter2@127.0.0.999:1"}, "proxy: is not a URL"),
        ({"proxy": "http://u:hunter2@☃..example:1"}, "`proxy` must be"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_quoted(check, settings, cause):
    status, said = check(**settings)
    assert status == 1 and "agents.plain" in said and cause in said and "hunter2" not in said


@pytest.mark.parametrize("kind", CLOUDS)
def test_a_missing_extra_is_named(check, monkeypatch, kind):
    monkeypatch.delitem(sys.modules, f"adapter.engines.transport.credentials.{kind}", raising=False)
    for name in [CLOUDS[kind], *(name for name in sys.modules if name.startswith(f"{CLOUDS[kind]}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    status, said = check(auth={"kind": kind})
    assert status == 1 and f"pip install 'responses-adapter[{kind}]'" in said


def test_no_clouds_library_is_imported_unless_it_is_used(check, tmp_path):
    assert check(auth=OAUTH2) == (0, "")
    script = "import sys, adapter.cli; adapter.cli.main(['check', '--config=a.toml']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert "adapter.engines.transport.credentials.oauth2" in printed
    assert not {*CLOUDS.values(), "requests"} & set(printed)
