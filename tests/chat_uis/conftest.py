import pytest

pytest.register_assert_rewrite("tests.chat_uis.scenarios")

from tests.chat_uis import page  # noqa: E402
from tests.chat_uis.engine import EngineWithTasks  # noqa: E402
from tests.chat_uis.scenarios import SCENARIOS  # noqa: E402


@pytest.fixture
def engine():
    with EngineWithTasks() as running:
        yield running


@pytest.fixture(params=SCENARIOS)
def scenario(request):
    return SCENARIOS[request.param]


@pytest.fixture
def tables(scenario, engine, store_url, logs):
    """The documented config of the adapter, less what the scenario leaves out."""
    tables = page.adapter_tables(page.OPEN_WEBUI, engine, store_url)
    tables["agents"]["support"] |= scenario.agent
    return tables if scenario.rule else tables | {"rules": []}
