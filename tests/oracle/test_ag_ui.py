import json

import pytest

from tests.oracle.case import Cancelled, Case, Failed, Turn
from tests.oracle.compare import compare, each_way
from tests.oracle.conversations import (
    BRASS,
    HELLO,
    LEFT,
    NOTES,
    POLICY,
    SECRET,
    TICKET,
    WHERE,
    broken_after_approval,
    broken_turn,
    order_lookup,
    two_refunds,
)
from tests.oracle.families.ag_ui import AG_UI
from tests.oracle.script import call, say

pytestmark = pytest.mark.oracle

FAMILY = AG_UI
CASES = [
    Case("tools", order_lookup(), live=True, counted=True),
    Case("approvals", [HELLO, *two_refunds()], live=True),
    Case("approved_tool_cancelled", broken_after_approval(), live=True),
    Case("tool_raises", broken_turn(Failed(), "check_stock"), live=True),
    Case("tool_cancelled", broken_turn(Cancelled(), "count_stock"), live=True),
    Case(
        "delegation",
        [
            Turn(
                "Which lamp?",
                BRASS,
                main=[call("research", question="lamps"), say(BRASS, NOTES)],
                researcher=[say(NOTES)],
            )
        ],
        live=True,
    ),
    Case(
        "structured",
        [
            Turn(WHERE, TICKET, main=[call("get_order", order="7"), call("final_result", **TICKET)]),
            Turn(
                "It is urgent.",
                TICKET | {"priority": 1},
                main=[call("final_result", **TICKET | {"priority": 1})],
            ),
        ],
        live=False,
    ),
    Case(
        "validator_retry",
        [
            Turn(
                "Any discount?",
                "Please ask at the desk.",
                main=[say(SECRET), say("Please ask at the desk.", "Leave out the code.")],
            )
        ],
        live=False,
        withdraws=True,
    ),
    Case("model_fallback", [Turn(WHERE, LEFT, main=[say("", ending="error")], spare=[say(LEFT)])], live=True),
    Case(
        "reply_rejected",
        [Turn(WHERE, LEFT, main=[say(SECRET)], spare=[say(LEFT)])],
        live=False,
        withdraws=True,
    ),
    Case("output_function", [Turn(WHERE, f"{LEFT} Source: policy 4.", main=[say(LEFT)])], live=True),
    Case(
        "tool_retry",
        [
            Turn(
                WHERE, LEFT, main=[call("find_order", order="#7"), call("find_order", order="7"), say(LEFT)]
            ),
            HELLO,
        ],
        live=True,
        instructions=POLICY,
    ),
    Case(
        "structured_retry",
        [
            Turn(
                WHERE,
                TICKET,
                main=[call("final_result", **TICKET | {"priority": 9}), call("final_result", **TICKET)],
            )
        ],
        live=False,
    ),
    Case(
        "structured_list",
        [Turn("Which?", '["brass","oak"]', main=[call("final_result", response=["brass", "oak"])])],
        live=False,
    ),
    Case("structured_or_text", [Turn(WHERE, TICKET, main=[call("file_ticket", **TICKET)]), HELLO], live=True),
    Case("structured_native", [Turn(WHERE, TICKET, main=[say(json.dumps(TICKET))])], live=False),
    Case(
        "text_instead_of_structure",
        [Turn(WHERE, TICKET, main=[say(NOTES), call("final_result", **TICKET)])],
        live=False,
        withdraws=True,
    ),
    Case(
        "retries_run_out",
        [Turn("Any discount?", Failed(), main=say(SECRET)), HELLO],
        live=False,
        withdraws=True,
    ),
]


@each_way(CASES)
def test_the_adapter_gives_the_engines_answer(stack, case, way):
    compare(stack, case, way)
