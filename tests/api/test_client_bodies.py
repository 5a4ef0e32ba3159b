"""The shapes in which real clients send their second turn. tests/clients/ runs the clients themselves."""

import pytest

from tests.support.adapter import AGENT, PLAIN
from tests.support.engine import DONE, failure, pause, text, tool
from tests.support.shop import Shop, assistant, user

THOUGHT = {"type": "reasoning", "delta": "Let me see."}
SYSTEM = {"role": "system", "content": "Be brief."}
SHOWN = {"show": ["reasoning", "tools"]}


def typed(message):
    return {**message, "type": "message"}


def in_parts(words):
    return user([{"type": "input_text", "text": words}])


def without(item, *names):
    return {name: value for name, value in item.items() if name not in names}


def references(output):
    return [{"type": "item_reference", "id": item["id"]} for item in output]


def openai_model_dump(thought, call, message):
    parts = [{**part, "parsed": None} for part in message["content"]]
    nulls = {"content": None, "encrypted_content": None, "status": None}
    echoed = [thought | nulls, call, message | {"content": parts, "phase": None}]
    return {"input": [user("one"), *echoed, user("two")], "instructions": "Be brief."}


def agents_sdk(*output):
    return {
        "input": [user("one"), *output, user("two")],
        "instructions": "Be brief.",
        "include": [],
        "tools": [],
    }


def langchain(thought, call, message):
    parts = [without(part, "logprobs") for part in message["content"]]
    echoed = [without(thought, "status"), without(call, "error", "approval_request_id")]
    echoed.append(without(message, "status") | {"content": parts})
    return {"input": [typed(SYSTEM), typed(user("one")), *echoed, typed(user("two"))], "stream": False}


def langchain_without_store(*output):
    system, first, _, call, message, second = langchain(*output)["input"]
    return {"input": [system, first, call, without(message, "id"), second], "store": False}


def pydantic_ai_with_ids(thought, call, message):
    echoed = [
        without(thought, "status") | {"encrypted_content": None},
        without(call, "status") | {"output": None},
    ]
    return {"input": [SYSTEM, user("one"), *echoed, message, user("two")]}


def ai_sdk(*output):
    return {"input": [SYSTEM, in_parts("one"), *references(output), in_parts("two")]}


def pydantic_ai(*_):
    thought = assistant("<think>\nLet me see.\n</think>")
    return {"input": [SYSTEM, user("one"), thought, assistant("Sunny."), user("two")]}


def ai_sdk_without_store(*_):
    return {"input": [SYSTEM, in_parts("one"), assistant("Sunny."), in_parts("two")], "store": False}


WITH_IDS = [openai_model_dump, agents_sdk, langchain, langchain_without_store, pydantic_ai_with_ids, ai_sdk]


@pytest.mark.parametrize(
    ("shapes", "recognise"),
    [(WITH_IDS, False), ([pydantic_ai, ai_sdk_without_store], True)],
    ids=["ids", "text"],
)
@pytest.mark.parametrize("base", [PLAIN, AGENT])
def test_a_second_turn_continues_the_first_ones_session(serve, engine, base, shapes, recognise):
    http = serve(agent={**SHOWN, "recognise_history": recognise}).http(base)
    for number, shape in enumerate(shapes, 1):
        shop = Shop(http, user=shape.__name__)
        engine.script(THOUGHT, *tool(), text("Sunny."), DONE)
        first = shop.say("one")

        second = shop.say(**shape(*first.output))

        sent = (engine.session, engine.history, engine.last["instructions"], second.thread)
        assert sent == (f"s{number}", [], "Be brief.", first.thread), shape.__name__
        assert shop.transcript(second.id) == ["one", "Sunny.", "two"], shape.__name__


def test_an_approval_in_each_clients_shape_resumes_the_session(shop, engine):
    server = {"type": "mcp", "server_label": "agent", "server_url": engine.url, "require_approval": "always"}
    shapes = [
        lambda paused, yes: {"input": [yes], "after": paused.id},
        lambda paused, yes: {"input": [user("one"), *paused.output, yes], "tools": [server], "include": []},
        lambda paused, yes: {"input": [in_parts("one"), *references(paused.output), yes]},
    ]
    for number, shape in enumerate(shapes, 1):
        engine.script(pause(), DONE)
        paused = shop.say("one")
        yes = {
            "type": "mcp_approval_response",
            "approval_request_id": paused.output[-1]["id"],
            "approve": True,
        }

        assert shop.say(**shape(paused, yes)).thread == paused.thread
        assert (engine.session, engine.history, engine.last["resume"]["approve"]) == (f"s{number}", [], True)


@pytest.mark.parametrize("echo", [list, references])
def test_a_history_with_an_answered_approval_in_it_goes_on(shop, engine, echo):
    engine.script(pause(), DONE)
    paused = shop.say("one")
    yes = {"type": "mcp_approval_response", "approval_request_id": paused.output[-1]["id"], "approve": True}
    history = [user("one"), *echo(paused.output), yes]
    history += echo(shop.say(history).output)

    assert shop.say([*history, user("two")]).thread == paused.thread
    assert (engine.session, engine.history, "resume" in engine.last) == ("s1", [], False)


def test_an_early_stream_error_has_a_type_that_the_ai_sdk_does_not_retry(shop, engine):
    engine.script(failure())
    error = shop.events()[2]["error"]
    assert (error["type"], error["code"]) == ("invalid_result_error", "upstream_error")
