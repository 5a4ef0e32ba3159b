"""Conversations in which a person decides, for the families of graphs and workflows."""

import openai

from tests.engines.calls import answer
from tests.oracle.case import APPROVE, REFUSE, Paused, Turn, Typed
from tests.oracle.conversations import REFUNDED, RETURNS
from tests.oracle.script import call, say

ASKED = Turn("Refund it.", Paused())


def of_a_node(*more_refusals):
    """With a node that asks at "Refund it.", and repeats any other prompt."""
    turns = []
    for prompt in (REFUSE, Typed("No.", REFUSE), *more_refusals):
        follows = isinstance(prompt, Typed) and prompt.follows
        kept = Turn(prompt, f"Heard: {prompt.words}", asides=["Kept."]) if follows else Turn(prompt, "Kept.")
        turns += [ASKED, kept]
    return [*turns, ASKED, Turn(Typed("Yes", APPROVE), "Refunded."), ASKED, Turn(APPROVE, "Refunded.")]


def tested_for_truth():
    bare = (Typed(words, REFUSE) for words in ("no", "Don't!", "cancel"))
    return of_a_node(*bare, Typed("no, wait", REFUSE, follows=True))


def of_a_call(refusal, tool="refund", *interim):
    """`refusal` is a word of what the model is told of a refused call."""
    asked = Turn("Refund order 7.", Paused(), main=[call(tool, order="7"), *interim])
    kept = {"lacks": ["refunded order"], "main": [say(RETURNS, refusal)]}
    refunded = Turn(
        Typed("yes", APPROVE), REFUNDED, lacks=['"yes"'], main=[say(REFUNDED, "refunded order 7")]
    )
    return [
        asked,
        Turn(REFUSE, RETURNS, **kept),
        asked,
        Turn(Typed("No.", REFUSE), RETURNS, **kept),
        asked,
        refunded,
    ]


def converse(stack, name):
    """For turns that a direct call has no equal of. Each gets what the model `main` says in it."""
    responses, last = stack.client({}).responses, None

    def turn(prompt, *replies, lacks=()):
        nonlocal last
        script = stack.model.play({"main": list(replies)}, lacks=lacks)
        given = answer(last, prompt) if isinstance(prompt, bool) else prompt
        try:
            last = responses.create(
                model=name, input=given, previous_response_id=last.id if last else openai.omit
            )
        except openai.APIStatusError as error:
            last = responses.retrieve(error.response.headers["x-response-id"])
        script.check()
        return last

    return turn
