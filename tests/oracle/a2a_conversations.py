"""Conversations that the A2A servers of several frameworks share."""

from tests.oracle.case import APPROVE, REFUSE, Paused, Turn, Typed
from tests.oracle.conversations import ARRIVES, INVOICE, REFUNDED, RETURNS, WHERE, answered
from tests.oracle.script import call, say

KEPT = "Then I will leave it as it is."
DUE = "It is due at the end of the month."
BILL = "What is my bill?"


def remembered(*earlier):
    """A turn whose model must have the earlier words as messages, and not again in the prompt."""
    return Turn("And when?", ARRIVES, lacks=["<history>"], main=[say(ARRIVES, *earlier)])


def own_memory(turns):
    return [turns[0], remembered(WHERE, turns[0].outcome)]


def asked(order):
    return Turn(f"Refund order {order}.", Paused(), main=[call("refund", order=order)])


def decisions(*, remembers=True):
    """Each way to give and to refuse an approval, in one thread, which then goes on."""
    twice = ["<history>"] if remembers else []

    def given(prompt, order):
        return [asked(order), Turn(prompt, REFUNDED, main=[say(REFUNDED, f"refunded order {order}")])]

    def refused(prompt, order):
        return [asked(order), Turn(prompt, KEPT, lacks=[f"refunded order {order}", *twice], main=[say(KEPT)])]

    other_words = Turn(
        Typed("What are my rights?", REFUSE, follows=True),
        RETURNS,
        asides=[KEPT],
        lacks=["refunded order 5"],
        main=[say(KEPT), say(RETURNS, "What are my rights?", "Refund order 1.")],
    )
    return [
        *given(APPROVE, "1"),
        *refused(REFUSE, "2"),
        *given(Typed("yes", APPROVE), "3"),
        *refused(Typed("No.", REFUSE), "4"),
        asked("5"),
        other_words,
        answered("Thanks.", ARRIVES, "Refund order 1.", "Refund order 5."),
    ]


def delegation(argument="question"):
    """Another agent is a tool, and its own words are no part of the answer."""
    asks = call("ask_billing", **{argument: BILL})
    first = Turn(BILL, INVOICE, main=[asks, say(INVOICE, "40 in all")], billing=[say("It is 40 in all.")])
    return [first, answered("When is it due?", DUE, BILL, INVOICE)]


def transfer(transferring, *, stays=True):
    """`stays` says that the next turn goes straight to the agent that took over."""
    first = Turn(BILL, INVOICE, triage=[transferring], billing=[say(INVOICE, BILL)])
    again = {} if stays else {"triage": [transferring]}
    return [first, Turn("When is it due?", DUE, billing=[say(DUE, BILL, INVOICE)], **again)]
