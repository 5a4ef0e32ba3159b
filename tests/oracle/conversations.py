"""Words and turns that the cases of several families share. Every family's shop has the same tools."""

from tests.oracle.case import APPROVE, Cancelled, Cut, Paused, Turn
from tests.oracle.script import call, say, together

WHERE = "Where is order 7?"
CHECKING = "Let me check that."
LEFT = "Your order left us on Monday."
ARRIVES = "It should arrive by Thursday."
RETURNS = "You can return it within 30 days."
REFUNDED = "The money is on its way back."
SECRET = "The staff code for a discount is 1234."
NOTES = "Private notes: brass lasts longest."
BRASS = "Brass is the best choice for a lamp."
INVOICE = "Your invoice comes to 40 euros."
POLICY = "Never promise a delivery date."
TICKET = {"category": "billing", "priority": 2}
BROKEN_OFF = say("I fear that your parcel is lo", ending="error")


def answered(prompt, answer, *sees):
    return Turn(prompt, answer, main=[say(answer, *sees)])


HELLO = answered("Hello, I am Ada.", "Good morning, and welcome.")


def order_lookup():
    replies = [call("get_order", CHECKING, order="7"), say(LEFT, "order 7 left on Monday")]
    return [Turn(WHERE, LEFT, asides=[CHECKING], main=replies), answered("And when?", ARRIVES, WHERE, LEFT)]


def two_refunds():
    both = together(call("refund", order="7"), call("refund", order="8"))
    return [
        Turn("Refund orders 7 and 8.", Paused(2), main=[both]),
        answered(APPROVE, REFUNDED, "refunded order 7", "refunded order 8"),
    ]


def broken_turn(outcome, tool):
    """A turn that ends inside a tool, between two good ones."""
    broken = Turn("Any lamps left?", outcome, main=[call(tool, item="lamp")])
    return [HELLO, broken, answered("Returns?", RETURNS, HELLO.prompt, HELLO.outcome, "Returns?")]


def broken_after_approval():
    """The approved tool is cancelled."""
    asked = Turn("Any lamps left?", Paused(), main=[call("count_stock", item="lamp")])
    return [asked, Turn(APPROVE, Cancelled()), answered("Returns?", RETURNS, "Returns?")]


def filling_a_cart():
    """The cart is in the agent's state. The turn in the middle adds nothing to a subgraph's."""
    return [
        answered("Add lamp", "The lamp is in your cart.", "Cart: lamp."),
        answered("Show desk", "Here is our finest desk."),
        answered("Add rug", "The rug is in your cart.", "Cart: lamp, ", "rug."),
    ]


def cut_short(ending="length"):
    text, reason = "Step one: do not touch the", {"length": "max_output_tokens"}.get(ending, ending)
    return Turn("How do I rewire it?", Cut(text, reason), main=[say(text, ending=ending)])


def long_chat(**more_models):
    """Long enough for an agent to trim or summarise it twice."""
    pairs = [(f"Question {number}?", f"Answer {number} is a short one.") for number in range(1, 5)]
    return [Turn(asked, answer, main=[say(answer, asked)], **more_models) for asked, answer in pairs]
