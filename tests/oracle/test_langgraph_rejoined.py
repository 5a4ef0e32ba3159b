"""Every LangGraph agent's answer, when each of its runs has to be joined again."""

from dataclasses import replace

import pytest

from tests.oracle import test_langgraph, test_langgraph_js
from tests.oracle.compare import WAYS, compare
from tests.oracle.family import Stack
from tests.support.stream_relay import StreamRelay

pytestmark = pytest.mark.oracle

SUITES = {"python": test_langgraph, "javascript": test_langgraph_js}
BREAKS = {
    "by-id": {"events_per_stream": 2},
    "from-the-start": {"events_per_stream": 2, "has_ids": False},
    "from-checkpoints": {"events_per_stream": 1, "has_ids": False, "forgotten": 1},
}


@pytest.fixture(scope="module")
def relayed(request, model, tmp_path_factory):
    suite = SUITES[request.param]
    folder = tmp_path_factory.mktemp(request.param)
    with Stack(suite.FAMILY, suite.CASES, model, folder) as stack, StreamRelay(stack.url) as relay:
        yield stack, relay


@pytest.mark.parametrize(
    ("relayed", "case", "how"),
    [
        pytest.param(name, case, how, id=f"{name}-{case.name}-{how}")
        for name, suite in SUITES.items()
        for case in suite.CASES
        for how in BREAKS
        if case.turns
    ],
    indirect=["relayed"],
    scope="module",
)
def test_the_answer_is_the_engines_own(relayed, case, how):
    stack, relay = relayed
    relay.reset()
    vars(relay).update(BREAKS[how])
    # No checkpoint has the tokens of an agent that runs inside a tool.
    counted = case.counted and not (how == "from-checkpoints" and case.name == "deep")

    compare(stack, replace(case, settings=case.settings | {"url": relay.url}, counted=counted), WAYS["plain"])

    assert relay.joins or how != "from-checkpoints"  # a short run can end before its stream is cut
