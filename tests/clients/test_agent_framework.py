"""Microsoft's Agent Framework with `store: false`, when it resends the history, and its doubled text."""

import pytest

from tests.clients import snippets
from tests.clients.snippets import APPROVAL, SNIPPETS, STREAMED
from tests.clients.test_clients import PROMPTS, THOUGHT, assert_one_session, each, printed, streamed_or_not
from tests.support.adapter import PLAIN
from tests.support.engine import DONE, failure, pause, text, tool

pytestmark = [pytest.mark.clients, each([one for one in SNIPPETS if one.client.startswith("Microsoft")])]
UNSTORED = 'agent = Agent(**usual, default_options={"user": "customer-1", "store": False})\n'


@pytest.fixture
def support(serve, engine):
    settings = {"engine": "workflow", "url": f"{engine.url}/run", "show": ["reasoning", "tools"]}
    return serve(agents={"support": settings})


@streamed_or_not
def test_reasoning_before_a_call_can_be_resent(run, support, engine, part):
    engine.script(THOUGHT, *tool(), text("Sunny."), DONE)

    assert printed(run(part, support, PLAIN, UNSTORED)) == ["Sunny.", *(f"re: {one}" for one in PROMPTS[1:])]
    assert_one_session(engine)


@streamed_or_not
def test_messages_alone_are_recognised(run, serve, engine, part):
    settings = {"engine": "workflow", "url": f"{engine.url}/run", "recognise_history": True}

    assert printed(run(part, serve(agents={"support": settings}), PLAIN, UNSTORED)) == [
        f"re: {one}" for one in PROMPTS
    ]
    assert_one_session(engine)


def test_an_approval_comes_with_the_history(run, support, engine):
    engine.script(THOUGHT, *tool(), pause(question="Refund 5?"), DONE)
    engine.script(text("Refunded."), DONE)

    assert printed(run(APPROVAL, support, PLAIN, UNSTORED)) == ["Approving refund", "Refunded."]
    assert (engine.session, engine.history) == ("s1", [])
    assert engine.last["resume"] == {"id": "p1", "approve": True, "text": ""}


def test_a_failure_is_not_sent_again(run, support, engine):
    engine.script(text("Half"), *tool(), failure())

    result = run(STREAMED, support, PLAIN, UNSTORED)

    assert (result.returncode, len(engine.requests)) == (1, 1)
    assert "The agent's engine failed" in result.stderr


def test_the_text_that_it_doubles_is_the_closing_event(run, support):
    each_update = """
async def show():
    async for update in agent.run("Hello", stream=True):
        if update.text:
            print(update.contents[0].raw_representation.type, update.text)
run(show())
prompts = []
"""
    *deltas, last = printed(run(snippets.PLAIN, support, PLAIN, each_update))

    assert "".join(line.removeprefix("response.output_text.delta ") for line in deltas) == "re: Hello"
    assert last == "response.output_text.done re: Hello"
