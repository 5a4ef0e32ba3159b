import pytest

from tests.oracle.case import Case, Failed, Turn
from tests.oracle.compare import compare, each_way
from tests.oracle.conversations import (
    HELLO,
    POLICY,
    SECRET,
    TICKET,
    WHERE,
    broken_turn,
    long_chat,
    order_lookup,
    two_refunds,
)
from tests.oracle.families.langgraph import JAVASCRIPT
from tests.oracle.script import call, say

pytestmark = pytest.mark.oracle

FAMILY = JAVASCRIPT
CASES = [
    Case("tools", order_lookup(), live=True, counted=True),
    Case("tool_loop", order_lookup(), live=True),
    Case("subgraph", order_lookup(), live=True),
    Case("tool_raises", broken_turn(Failed(), "check_stock"), live=True),
    Case("no_model", [Turn(WHERE, "4 words")], live=False, input_key="question", output_key="answer"),
    Case("approvals", [HELLO, *two_refunds()], live=True),
    Case(
        "summarised",
        long_chat(summariser=say("Private summary of the chat.")),
        live=True,
        instructions=POLICY,
    ),
    Case("structured", [Turn("My bill is wrong.", TICKET, main=[call("Ticket", **TICKET)])], live=False),
    Case("guard_replaces", [Turn("Any discount?", "I cannot share that.", main=[say(SECRET)])], live=False),
]


@each_way(CASES)
def test_the_adapter_gives_the_engines_answer(stack, case, way):
    compare(stack, case, way)
