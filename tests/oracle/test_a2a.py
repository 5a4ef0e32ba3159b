import pytest

from tests.oracle.case import APPROVE, Cancelled, Case, Failed, Paused, Turn
from tests.oracle.compare import compare, each_way
from tests.oracle.conversations import (
    BRASS,
    HELLO,
    LEFT,
    NOTES,
    REFUNDED,
    SECRET,
    WHERE,
    answered,
    broken_after_approval,
    broken_turn,
    order_lookup,
)
from tests.oracle.families.a2a import A2A
from tests.oracle.script import call, say

pytestmark = pytest.mark.oracle

FAMILY = A2A
CASES = [
    Case("streaming", [HELLO, answered(WHERE, LEFT, HELLO.prompt, HELLO.outcome)], live=True),
    Case(
        "guard_replaces",
        [Turn("Any discount?", "I cannot share that.", main=[say(SECRET)])],
        live=False,
        withdraws=True,
    ),
    Case(
        "asking",
        [
            Turn(
                "Where is my order?",
                Paused(),
                main=[call("final_result", needs_input=True, message="Which order?")],
            ),
            Turn(
                "Number 7.",
                LEFT,
                main=[call("get_order", order="7"), call("final_result", needs_input=False, message=LEFT)],
            ),
        ],
        live=False,
    ),
    Case("status_only", [answered(WHERE, LEFT)], live=False),
    Case("polled", [HELLO, answered(WHERE, LEFT, HELLO.outcome)], live=False),
    Case("polled_status_only", [answered(WHERE, LEFT)], live=False),
    Case("tokens_in_statuses", [answered(WHERE, LEFT)], live=False),
    Case("growing", [answered(WHERE, LEFT)], live=True),
    Case("adk_tools", order_lookup(), live=False, counted=True),
    Case(
        "adk_approvals",
        [
            Turn("Refund it.", Paused(), main=[call("refund", order="7")]),
            answered(APPROVE, REFUNDED, "refunded order 7"),
        ],
        live=False,
    ),
    Case(
        "adk_tool_answers",
        [Turn("Link?", "https://example.com/track/7", main=[call("tracking_link", order="7")])],
        live=False,
    ),
    Case("adk_approved_tool_cancelled", broken_after_approval(), live=False),
    Case("adk_tool_raises", broken_turn(Failed(), "check_stock"), live=False),
    Case("adk_tool_cancelled", broken_turn(Cancelled(), "count_stock"), live=False),
    Case(
        "adk_loop", [Turn("Which lamp?", BRASS, main=[say(NOTES), say(BRASS), call("exit_loop")])], live=False
    ),
    Case(
        "adk_pipeline",
        [Turn("Which lamp?", BRASS, researcher=[say(NOTES)], main=[say(BRASS, NOTES)])],
        live=False,
    ),
]


@each_way(CASES)
def test_the_adapter_gives_the_engines_answer(stack, case, way):
    compare(stack, case, way)
