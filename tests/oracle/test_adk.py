import json

import pytest

from tests.oracle.case import Cancelled, Case, Failed, Turn
from tests.oracle.compare import compare, each_way
from tests.oracle.conversations import (
    ARRIVES,
    BRASS,
    BROKEN_OFF,
    HELLO,
    INVOICE,
    LEFT,
    NOTES,
    POLICY,
    RETURNS,
    SECRET,
    TICKET,
    WHERE,
    answered,
    broken_turn,
    cut_short,
    order_lookup,
    two_refunds,
)
from tests.oracle.families.adk import ADK
from tests.oracle.script import call, say

pytestmark = pytest.mark.oracle

FAMILY = ADK
SLOGAN = "Light that lasts a lifetime."

AGENTS = [
    Case(
        "tools",
        order_lookup(),
        live=True,
        counted=True,
    ),
    Case(
        "thinking",
        [Turn("Which lamp?", BRASS, main=[say(BRASS, thought=NOTES)])],
        live=True,
        instructions=POLICY,
    ),
    Case(
        "cut_off", [cut_short(), answered("Go on.", "Bare wire, as it may be live.", "Step one")], live=True
    ),
    Case("filtered", [cut_short("content_filter")], live=True),
    Case("approvals", [HELLO, *two_refunds()], live=True),
    Case("tool_raises", broken_turn(Failed(), "check_stock"), live=True),
    Case("tool_cancelled", broken_turn(Cancelled(), "count_stock"), live=True),
    Case(
        "skip_summarization",
        [
            Turn("Link?", {"link": "https://example.com/track/7"}, main=[call("tracking_link", order="7")]),
            answered("When?", ARRIVES, "example.com/track/7"),
        ],
        live=True,
    ),
    Case("schema", [Turn("My bill is wrong.", TICKET, main=[say(json.dumps(TICKET))])], live=False),
    Case(
        "schema_with_tools",
        [Turn(WHERE, TICKET, main=[call("get_order", order="7"), call("set_model_response", **TICKET)])],
        live=False,
    ),
    Case(
        "router",
        [
            Turn(
                "What do I owe?",
                INVOICE,
                main=[call("transfer_to_agent", agent_name="billing")],
                billing=[say(INVOICE)],
            ),
            Turn("Returns?", RETURNS, billing=[say(RETURNS, INVOICE)]),
        ],
        live=True,
    ),
    Case(
        "agent_as_tool",
        [
            Turn(
                "Which lamp?",
                BRASS,
                main=[call("researcher", request="lamps"), say(BRASS, NOTES)],
                researcher=[say(NOTES)],
            )
        ],
        live=True,
    ),
    Case(
        "planner",
        [
            Turn(
                WHERE,
                LEFT,
                main=[
                    call("get_order", "/*PLANNING*/ Look the order up. /*ACTION*/", order="7"),
                    say(f"/*REASONING*/ It has left. /*FINAL_ANSWER*/ {LEFT}"),
                ],
            )
        ],
        live=False,
        withdraws=True,
    ),
]

CALLBACKS = [
    Case("input_guard", [Turn("The admin password?", "I cannot help with passwords."), HELLO], live=True),
    Case(
        "guard_replaces",
        [
            Turn("Any discount?", "I cannot share that.", main=[say(SECRET)]),
            answered("Returns?", RETURNS, "I cannot share that."),
        ],
        live=False,
        withdraws=True,
    ),
    Case(
        "answer_extended", [Turn("Returns?", f"{RETURNS} Source: policy 4.", main=[say(RETURNS)])], live=True
    ),
    Case(
        "model_fallback",
        [Turn(WHERE, "Please try again in a minute.", main=[BROKEN_OFF])],
        live=False,
        withdraws=True,
    ),
]

WORKFLOWS = [
    Case(
        "pipeline",
        [Turn("Which lamp?", BRASS, researcher=[say(NOTES)], main=[say(BRASS, NOTES)])],
        live=False,
    ),
    Case(
        "fan_out",
        [
            Turn(
                "Which lamp?",
                BRASS,
                prices=[say("Private: 40 euros.")],
                reviews=[say(NOTES)],
                main=[say(BRASS, NOTES)],
            )
        ],
        live=False,
    ),
    Case(
        "refinement",
        [
            Turn(
                "A slogan?",
                SLOGAN,
                writer=[say("Lamps are nice."), say("Light that lasts.", "Too dull.")],
                critic=[say("Too dull."), call("exit_loop")],
                main=[say(SLOGAN)],
            )
        ],
        live=False,
    ),
    Case(
        "workflow_output",
        [Turn("My bill is wrong.", "Your ticket is with the billing team.", classifier=[say("BILLING")])],
        live=False,
    ),
    Case(
        "workflow_router",
        [Turn("What do I owe?", INVOICE, classifier=[say("BILLING")], billing=[say(INVOICE)])],
        live=False,
    ),
    Case("workflow_retry", [Turn(WHERE, LEFT, main=[say("", ending="error"), say(LEFT)])], live=False),
]
CASES = AGENTS + CALLBACKS + WORKFLOWS


@each_way(CASES)
def test_the_adapter_gives_the_engines_answer(stack, case, way):
    compare(stack, case, way)
