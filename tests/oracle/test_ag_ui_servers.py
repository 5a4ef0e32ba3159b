import pytest

from tests.oracle.callers_tools import CONVERSATIONS, ToolCaller
from tests.oracle.case import Case, Turn
from tests.oracle.compare import compare, each_way
from tests.oracle.conversations import (
    ARRIVES,
    BRASS,
    HELLO,
    LEFT,
    NOTES,
    SECRET,
    TICKET,
    WHERE,
    answered,
    order_lookup,
)
from tests.oracle.families.ag_ui_servers import AG_UI_SERVERS
from tests.oracle.script import call, say

pytestmark = pytest.mark.oracle

FAMILY = AG_UI_SERVERS
REMEMBERS_RESULT = [*order_lookup(), answered("Sure?", ARRIVES, "order 7 left on Monday")]
# Called directly, Agno joins the words before a call to the answer, with nothing between.
WITHOUT_ASIDE = Turn(WHERE, LEFT, main=[call("get_order", order="7"), say(LEFT)])
CASES = [
    Case("graph_tools", REMEMBERS_RESULT, live=True),
    Case(
        "graph_tool_answers",
        [Turn("Link?", "https://example.com/track/7", main=[call("tracking_link", order="7")]), HELLO],
        live=True,
    ),
    Case(
        "graph_guard",
        [Turn("Any discount?", "I cannot share that.", main=[say(SECRET)])],
        live=False,
        withdraws=True,
    ),
    Case("graph_structured", [Turn(WHERE, TICKET, main=[call("Ticket", **TICKET)])], live=False),
    Case(
        "graph_private_call",
        [Turn("Which lamp?", BRASS, researcher=[say(NOTES)], main=[say(BRASS, NOTES)])],
        live=False,
        withdraws=True,
    ),
    Case("graph_client_tools", [HELLO], live=True),
    Case("agno", [WITHOUT_ASIDE, *REMEMBERS_RESULT[1:]], live=True),
    Case("llamaindex", REMEMBERS_RESULT, live=True),
]


@each_way(CASES)
def test_the_adapter_gives_the_engines_answer(stack, case, way):
    compare(stack, case, way)


@pytest.mark.parametrize("agent", ["graph_client_tools", "agno", "llamaindex"])
@pytest.mark.parametrize("conversation", CONVERSATIONS)
def test_the_agent_uses_the_callers_tool(stack, agent, conversation):
    conversation(ToolCaller(stack, agent))


def test_a_graphs_steps_are_progress(stack):
    caller = ToolCaller(stack, "graph_client_tools")

    response = caller.ask(WHERE, call("get_order", order="7"), say(LEFT))

    steps = [item.summary[0].text for item in response.output if item.type == "reasoning"]
    assert (steps, response.output_text) == (["chat", "own", "chat"], LEFT)
