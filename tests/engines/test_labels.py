"""Our ids in the `metadata` of OpenAI-style servers, some of which refuse that field."""

import httpx
import pytest

from adapter.engines import Done, HttpError
from tests.engines.replay import LABELS, sent
from tests.engines.test_openai_style import CHAT, RESPONSES, Server, chunk, delta, event, marked


def answer(kind=RESPONSES):
    if kind == CHAT:
        return marked({"id": "chatcmpl-1", **chunk(content="Hi")}, {"id": "chatcmpl-2", **chunk("stop")})
    return marked(delta("Hi"), event("completed", response={"id": "resp_theirs", "status": "completed"}))


def refusal(status, message, **more):
    return httpx.Response(status, json={"error": {"message": message, **more}})


def metadata(server):
    return [sent(server.calls, call).get("metadata") for call in range(server.calls.call_count)]


@pytest.mark.parametrize(
    ("kind", "settings", "fields", "expected"),
    [
        (RESPONSES, {}, {}, LABELS),
        (RESPONSES, {}, {"vars": {"adapter_key": "mine"}}, LABELS | {"adapter_key": "mine"}),
        (RESPONSES, {"omit": ["metadata"]}, {}, None),
        ("mlflow", {"options": {"metadata": {"team": "a"}}}, {}, LABELS | {"team": "a"}),
        ("mlflow", {"omit": ["metadata"]}, {}, None),
        (CHAT, {}, {}, None),
        (CHAT, {"options": {"store": True}}, {}, LABELS),
        (CHAT, {"options": {"store": True}, "omit": ["metadata"]}, {}, None),
        (CHAT, {}, {"extra_fields": {"metadata": {"team": "a"}}}, LABELS | {"team": "a"}),
        (CHAT, {}, {"extra_fields": {"metadata": "a"}}, "a"),
    ],
)
def test_they_go_where_the_server_can_take_them_and_replace_nothing(kind, settings, fields, expected):
    server = Server(kind, answer(kind), **settings)

    assert server.run(**fields)[-1] == Done()
    assert metadata(server) == [expected]
    assert server.link.state.engine_run_id == ("chatcmpl-1" if kind == CHAT else "resp_theirs")


@pytest.mark.parametrize(("count", "added"), [(15, {"adapter_response_id": "resp_1"}), (16, {}), (17, {})])
def test_they_never_take_the_metadata_past_16_pairs(count, added):
    server, given = Server(RESPONSES, answer()), {f"var{number}": "x" for number in range(count)}
    server.run(vars=given)

    assert metadata(server) == [given | added]


@pytest.mark.parametrize(
    "refused",
    [
        refusal(400, "Argument not supported: metadata"),
        refusal(422, "metadata: extra inputs are not permitted"),
    ],
)
def test_a_server_that_refuses_them_is_asked_again_and_never_gets_them_again(refused, logs):
    server = Server(RESPONSES, refused, answer(), answer())

    assert server.run()[-1] == server.run()[-1] == Done()
    assert metadata(server) == [LABELS, None, None]
    assert [line["event"] for line in logs] == ["metadata_refused"]


@pytest.mark.parametrize("status", [400, 422])
def test_a_refusal_with_no_cause_is_not_sent_twice_since_it_may_have_run(status):
    server = Server(RESPONSES, refusal(status, "Bad request"), answer())
    with pytest.raises(HttpError):
        server.run()

    assert server.run()[-1] == Done()
    assert metadata(server) == [LABELS, None]


@pytest.mark.parametrize(
    "refused",
    [
        refusal(400, "Your input exceeds the context window"),
        refusal(400, "Invalid schema", param="tools[0].parameters"),
        refusal(500, "no metadata"),
    ],
)
def test_an_error_with_another_cause_teaches_nothing(refused):
    server = Server(RESPONSES, refused, answer())
    with pytest.raises(HttpError):
        server.run()
    server.run()

    assert metadata(server) == [LABELS, LABELS]


def test_a_server_that_has_taken_them_once_is_never_asked_twice():
    server = Server(RESPONSES, answer(), refusal(400, "a tool lacks metadata"), answer())
    server.run()
    with pytest.raises(HttpError):
        server.run()
    server.run()

    assert metadata(server) == [LABELS] * 3
