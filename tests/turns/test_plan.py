"""Where a turn goes, for each way in which a request can point at a thread."""

import pytest

from adapter.model.errors import ApiError
from adapter.model.ids import new_id
from adapter.model.request import Caller
from adapter.turns.planning.plan import Repeat, plan
from adapter.turns.stage import Stage
from adapter.wire.bases import PLAIN, STATEFUL
from adapter.wire.reading.fields import read_request
from adapter.wire.responses.front import ResponsesFront
from tests.support.engine import DONE, failure, pause
from tests.support.shop import Shop, assistant, user

CALLER = Caller("shop", "ann", frozenset({"a"}))
CALL = {"type": "function_call", "id": "e1", "name": "clock", "arguments": {}}
TOOLS = [{"type": "function", "name": "clock"}]
FIRST = [user("one"), assistant("re: one")]
BOTH = [*FIRST, user("two"), assistant("re: two")]
NEXT = user("next")


def cases(one, two, failed, paused, calling, running):
    """Each request, with where its turn goes and what it seeds. `two` follows `one`; the rest stand alone."""
    yes = {"type": "mcp_approval_response", "approval_request_id": paused.output[-1]["id"], "approve": True}
    output = {"type": "function_call_output", "call_id": calling.output[0]["call_id"], "output": "noon"}
    new = ("new", None)
    return {
        "no id": ({}, new, []),
        "history with no id": ({"input": [user("x"), assistant("y"), NEXT]}, new, ["x", "y"]),
        "the latest response": ({"after": two.id}, ("continues", two.thread), []),
        "the thread": ({"thread": two.thread}, ("continues", two.thread), []),
        "an earlier response": ({"after": one.id}, ("forks", one.id), []),
        "a failed response": ({"after": failed.id}, ("continues", failed.thread), []),
        "the thread, and its history": (
            {"thread": two.thread, "input": [*BOTH, NEXT]},
            ("continues", two.thread),
            [],
        ),
        "the thread, and more": (
            {"thread": two.thread, "input": [*BOTH, user("x"), NEXT]},
            ("continues", two.thread),
            ["x"],
        ),
        "the last item's id": ({"input": [user("two"), *two.output, NEXT]}, ("continues", two.thread), []),
        "an earlier item's id": ({"input": [user("one"), *one.output, NEXT]}, ("forks", one.id), []),
        "an id, where none counts": ({"input": [*two.output, NEXT], "base": STATEFUL}, new, ["re: two"]),
        "the whole transcript": ({"input": [*BOTH, NEXT]}, ("continues", two.thread), []),
        "part of the transcript": ({"input": [*FIRST, NEXT]}, new, ["one", "re: one"]),
        "an approval": ({"input": [yes]}, ("continues", paused.thread), []),
        "a tool's output": ({"input": [user("x"), output]}, ("continues", calling.thread), []),
        "a used idempotency key": ({"input": "one", "key": "k"}, ("repeats", one.id), []),
        "the running turn's body": (
            {"input": "go", "after": running.parent, "stream": True},
            ("repeats", running.id),
            [],
        ),
        "beside the running turn": ({"after": running.parent}, ("forks", running.parent), []),
        "the running thread": ({"thread": running.thread}, "thread_busy", None),
        "the running response": ({"after": running.id}, "thread_busy", None),
        "another body for the key": ({"key": "k"}, "idempotency_conflict", None),
        "two threads": ({"after": one.id, "thread": paused.thread}, "thread_mismatch", None),
        "an approval elsewhere": ({"input": [yes], "after": two.id}, "invalid_approval", None),
        "an output elsewhere": ({"input": [output], "after": two.id}, "invalid_tool_output", None),
        "an answered prompt": ({"input": [user("two"), *two.output]}, "invalid_input", None),
        "an unknown response": ({"after": new_id()}, "response_not_found", None),
    }


def planned(adapter, input="next", after=None, thread=None, key=None, base=PLAIN, **fields):
    loaded = adapter.services.loaded
    request = read_request(
        {"model": "a", "input": input, "previous_response_id": after, "user": CALLER.user, **fields},
        {name: value for name, value in (("x-thread-id", thread), ("idempotency-key", key)) if value},
        request_id=new_id(),
        caller=CALLER,
        base=base,
        grammar=ResponsesFront.grammar,
        config=loaded.config,
        client_tools=True,
    )
    try:
        result = adapter.read(plan, request, loaded.agents["a"], Stage())
    except ApiError as error:
        return error.code, None
    if isinstance(result, Repeat):
        return ("repeats", f"resp_{result.response_id}"), []
    seeds = [seed.text for seed in result.seeds]
    if result.fork:
        return ("forks", f"resp_{result.fork.at.id}"), seeds
    return ("continues", result.source.id) if result.source else ("new", None), seeds


@pytest.fixture
def adapter(serve):
    return serve(agent={"recognise_history": True, "client_tools": True})


def test_where_each_request_goes(adapter, engine):
    shop = Shop(adapter.http(), user=CALLER.user)
    one = shop.say("one", headers={"idempotency-key": "k"})
    two, before = shop.say("two", after=one.id), shop.say("before")
    for script in ([failure()], [pause(), DONE], [CALL, DONE]):
        engine.script(*script)
    failed, paused, calling = shop.fail("fail"), shop.say("pause"), shop.say("call", tools=TOOLS)
    engine.hold()
    with shop.running(after=before.id) as running:
        running.parent = before.id
        table = cases(one, two, failed, paused, calling, running)
        found = {name: planned(adapter, **request) for name, (request, *_) in table.items()}

    assert found == {name: tuple(expected) for name, (_, *expected) in table.items()}
