import pytest

from tests.oracle.case import Case, Paused, Turn
from tests.oracle.compare import compare, each_way
from tests.oracle.conversations import (
    BRASS,
    HELLO,
    LEFT,
    NOTES,
    SECRET,
    WHERE,
    answered,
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
    Case("adk_tools", order_lookup(), live=False),
    Case(
        "adk_pipeline",
        [Turn("Which lamp?", BRASS, researcher=[say(NOTES)], main=[say(BRASS, NOTES)])],
        live=False,
    ),
]


@each_way(CASES)
def test_the_adapter_gives_the_engines_answer(stack, case, way):
    compare(stack, case, way)
