"""Conversations that every AG-UI server must hold alike."""

import httpx

from tests.oracle.case import APPROVE, REFUSE, Paused, Turn, Typed
from tests.oracle.conversations import ARRIVES, CHECKING, LEFT, REFUNDED, RETURNS, WHERE
from tests.oracle.script import call, say, together

KEPT = "Your order stands as it is."
LATER = "no, wait until Friday"


def asks(order, preamble="", model="main"):
    return Turn(f"Refund order {order}.", Paused(), **{model: [call("refund", preamble, order=order)]})


def decisions(*, takes_reason=False, model="main"):
    """Each way to say yes and no. Unless the server `takes_reason`, further words follow as a message."""

    def decided(prompt, order, is_yes):
        done = f"refunded order {order}"
        if is_yes:
            return Turn(prompt, REFUNDED, **{model: [say(REFUNDED, done)]})
        return Turn(prompt, KEPT, lacks=[done], **{model: [say(KEPT)]})

    replies = [say(KEPT)] if takes_reason else [say(KEPT), say(RETURNS, LATER)]
    with_words = Turn(
        Typed(LATER, REFUSE, follows=not takes_reason),
        replies[-1].text,
        asides=[] if takes_reason else [KEPT],
        lacks=["refunded order 5"],
        **{model: replies},
    )
    return [
        *(asks("1", CHECKING, model), decided(APPROVE, "1", True)),
        *(asks("2", model=model), decided(REFUSE, "2", False)),
        *(asks("3", model=model), decided(Typed("yes", APPROVE), "3", True)),
        *(asks("4", model=model), decided(Typed("No.", REFUSE), "4", False)),
        *(asks("5", model=model), with_words),
        Turn("Returns?", RETURNS, **{model: [say(RETURNS, "Refund order 1.", "Returns?")]}),
    ]


def handoff(*first_replies):
    """The second turn goes straight to the agent that took over."""
    due, paid = "Your invoice comes to 40 euros.", "You can pay it by card or by transfer."
    return [
        Turn("About my invoice.", due, main=list(first_replies), billing=[say(due)]),
        Turn("How do I pay?", paid, billing=[say(paid, "About my invoice.", due)]),
    ]


class Caller:
    """Each turn has a script, which must be played in full."""

    def __init__(self, stack, agent, **settings):
        self._stack, self._agent, self.client = stack, agent, stack.client(settings)

    def ask(self, prompt, *replies, after=None, lacks=(), model="main", **options):
        script = self._stack.model.play({model: list(replies)}, lacks=lacks)
        response = self.client.responses.create(
            model=self._agent, input=prompt, previous_response_id=after and after.id, **options
        )
        script.check()
        return response

    def restart_server(self):
        httpx.post(f"{self._stack.url}/{self._agent}/restart", trust_env=False).raise_for_status()


def approval(response):
    return [{"type": "mcp_approval_response", "approval_request_id": response.output[-1].id, "approve": True}]


def seeds_forks_and_restarts(caller):
    seeds = [
        {"role": "user", "content": "I am Ada."},
        {"role": "assistant", "content": "Welcome, Ada."},
        {"role": "user", "content": "I like brass."},
    ]
    first = caller.ask(seeds, say("Noted.", "I am Ada.", "Welcome, Ada.", "I like brass."))
    second = caller.ask("And oak.", say("Oak too.", "I am Ada.", "Noted."), after=first)
    caller.ask("And tin.", say("Tin too.", "I am Ada.", "I like brass."), after=first, lacks=["And oak."])
    more = [{"role": "user", "content": "And glass."}, {"role": "user", "content": "And clay."}]
    third = caller.ask(more, say("All noted.", "And oak.", "And glass.", "And clay."), after=second)

    caller.restart_server()

    fourth = caller.ask("What do I like?", say("Much.", "I am Ada.", "Oak too.", "And clay."), after=third)
    last = caller.ask("Sure?", say("Yes.", "I am Ada.", "Much."), after=fourth, lacks=["And tin."])
    assert last.output_text == "Yes."


def refuses_after_a_restart(caller):
    paused = caller.ask("Refund order 7.", call("refund", order="7"))

    caller.restart_server()

    reply = say(KEPT, "Refund order 7.", "no")
    assert caller.ask("no", reply, after=paused, lacks=["refunded order"]).output_text == KEPT


def keeps_what_tools_gave(caller):
    both = together(call("get_order", order="7"), call("get_order", order="8"))
    gave = "order 7 left on Monday", "order 8 left on Monday"
    first = caller.ask(WHERE, both, say(LEFT))
    caller.ask("When?", say(ARRIVES), after=first)

    fork = caller.ask("Sure?", say("Yes.", WHERE, "get_order", *gave), after=first, lacks=["When?"])
    caller.restart_server()

    assert caller.ask("Why?", say("So.", "Sure?", "get_order", *gave), after=fork).output_text == "So."


def keeps_what_was_decided(caller):
    """No server may run an old call again, which would show as a call of this turn."""
    paused = caller.ask("Refund order 7.", call("refund", order="7"))
    done = caller.ask(approval(paused), say(REFUNDED), after=paused)
    caller.ask("When?", say(ARRIVES), after=done)

    fork = caller.ask("Sure?", say("Yes.", "refunded order 7", REFUNDED), after=done, lacks=["When?"])
    undecided = caller.ask("yes", say(KEPT, "Refund order 7."), after=paused, lacks=["refunded order"])

    assert [item.type for item in (*fork.output, *undecided.output)] == ["message", "message"]
