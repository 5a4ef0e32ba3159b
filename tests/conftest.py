import contextlib

import pytest
import structlog.testing

pytest.register_assert_rewrite(
    "tests.support", "tests.oracle.callers_tools", "tests.oracle.compare", "tests.oracle.family"
)

from tests.support.adapter import SECRET, Adapter  # noqa: E402
from tests.support.engine import ScriptedEngine  # noqa: E402
from tests.support.postgres import Postgres  # noqa: E402

FAULTS = {"request_fault", "turn_fault", "chore_failed"}


def pytest_addoption(parser):
    parser.addoption("--store", choices=["sqlite", "postgres"], default="sqlite")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture
def store_url(request, tmp_path):
    if request.config.getoption("--store") == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return f"sqlite:///{tmp_path}/adapter.db"


@pytest.fixture
def engine():
    with ScriptedEngine() as running:
        yield running


@pytest.fixture
def logs():
    """The in-process adapter's log lines. A fault of its own fails the test, unless the test removes it."""
    with structlog.testing.capture_logs([structlog.processors.format_exc_info]) as lines:
        yield lines
    faults = [line.get("exception", line) for line in lines if line["event"] in FAULTS]
    assert not faults, faults[0]


@pytest.fixture
def serve(engine, logs, store_url, tmp_path):
    """Starts an adapter with the agents `a` and `b` on `engine`, and the keys `shop` and `other`.

    `agent` adds settings to `a`, and `key` to `shop`; other arguments are top-level tables.
    """
    with contextlib.ExitStack() as started:

        def start(*, agent=None, key=None, transport=None, store=None, **tables):
            plain = {"engine": "workflow", "url": f"{engine.url}/run", "cancel_url": f"{engine.url}/cancel"}
            usual = {
                "store": {"url": store_url, **(store or {})},
                "keys": [
                    {"name": "shop", "secret": SECRET, **(key or {})},
                    {"name": "other", "secret": "other"},
                ],
                "agents": {"a": plain | (agent or {}), "b": plain},
            }
            return started.enter_context(Adapter(usual | tables, tmp_path, transport))

        yield start


@pytest.fixture
def adapter(serve):
    return serve()
