"""What a small request, or a small delta, can stand for."""

import json

import pytest

from adapter.config.limits import MIB, Limits
from adapter.engines.answer.joiner import CROWDED_EVENTS
from tests.support.adapter import AGENT
from tests.support.engine import DONE, Hold, failure, text, tool
from tests.support.processes import wait_until
from tests.support.shop import Shop, refusal, user

TOO_LARGE = (413, "request_too_large")


def references(shop, *texts):
    """To seeded messages, which no thread is found by."""
    said = shop.say([*map(user, texts), user("hi")])
    items = shop.get(f"/responses/{said.id}/input_items", order="asc").json()["data"]
    return [{"type": "item_reference", "id": item["id"]} for item in items[:-1]]


def test_references_count_against_the_body_as_utf8_and_each_once(serve, engine):
    shop = Shop(serve(limits={"body_bytes": 100_000}).http())
    first, second = references(shop, "é" * 30_000) + references(shop, "y" * 60_000)

    assert refusal(shop.post([first, second, user("hi")])) == TOO_LARGE
    assert refusal(shop.post([user("z" * 50_000), second])) == TOO_LARGE
    assert len(engine.requests) == 2
    shop.say([second, second, user("z" * 39_000)])
    assert engine.history == ["y" * 60_000]


def test_short_references_cannot_have_any_number_of_large_responses_read(serve):
    shop = Shop(serve(limits={"body_bytes": 100_000, "output_bytes": 1000}).http())
    short = [references(shop, "short", "x" * 90_000)[0] for _ in range(3)]

    assert shop.say([*short[:2], user("hi")]).status == "completed"
    assert refusal(shop.post([*short, user("hi")])) == TOO_LARGE


def test_a_reference_to_an_answer_continues_its_thread_whatever_its_size(serve, engine):
    shop = Shop(serve(limits={"body_bytes": 10_000}).http())
    engine.script(text("x" * 50_000), DONE)
    first = shop.say()
    again = shop.say([user("hi"), {"type": "item_reference", "id": first.output[0]["id"]}, user("more")])
    assert again.thread == first.thread


def test_the_files_of_all_a_requests_messages_are_bounded_together(serve, engine):
    shop = Shop(serve(limits={"turn_attachment_bytes": 3000}).http())
    file_id = shop.http.post("/files", files={"file": ("a.txt", b"x" * 1000)}).json()["id"]
    message = user([{"type": "input_file", "file_id": file_id}])

    assert refusal(shop.post([message] * 4)) == (413, "attachment_too_large")
    assert engine.requests == []
    assert shop.say([message] * 3).status == "completed"


def test_the_bound_on_files_gives_way_to_raised_limits():
    assert Limits().turn_files == 1024 * MIB
    assert Limits(attachment_bytes=500 * MIB).turn_files > 16 * 500 * MIB
    assert Limits(body_bytes=2000 * MIB).turn_files > 2000 * MIB


def test_system_messages_that_a_thread_keeps_are_bounded(serve):
    shop = Shop(serve(limits={"system_bytes": 1000}).http(AGENT))
    assert refusal(shop.post([{"role": "system", "content": "é" * 501}, user("hi")])) == TOO_LARGE
    assert shop.say([{"role": "system", "content": "é" * 500}, user("hi")]).status == "completed"


def frames(events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


WORDS = [f"{number} " for number in range(CROWDED_EVENTS + 20_000)]


def test_very_many_deltas_are_joined_and_nothing_changes_its_place(serve, engine):
    shop = Shop(serve(agent={"show": ["reasoning", "tools"]}).http())
    thought = {"type": "reasoning", "delta": "hm"}
    engine.script(frames(map(text, WORDS)), thought, thought, *tool(), text("a"), text("b"), DONE)
    said = shop.say()

    assert [item["type"] for item in said.output] == ["message", "reasoning", "mcp_call", "message"]
    assert said.texts == ["".join(WORDS), "ab"]
    assert said.output[1]["summary"][0]["text"] == "hmhm"
    tail = shop.replay(said.id, stream="true", starting_after=CROWDED_EVENTS - 100)
    assert 100 < len(tail) < 1000


def test_joined_deltas_reach_a_client_while_the_engine_is_silent(adapter, shop, engine):
    hold = Hold()
    engine.script(frames(map(text, WORDS)), hold, DONE)
    with shop.running() as turn:
        pass
    wait_until(lambda: shop.read(turn.id).texts == ["".join(WORDS)], 60, "the last words")
    hold.release()


@pytest.mark.parametrize("ending", [(failure(),), ()], ids=["an error", "no end"])
def test_a_failed_turn_keeps_the_deltas_that_waited(shop, engine, ending):
    engine.script(frames([*map(text, WORDS), *ending]))
    assert shop.fail().texts == ["".join(WORDS)]


def test_events_that_cannot_be_joined_count_against_the_output(serve, engine, logs):
    shop = Shop(serve(limits={"output_bytes": MIB}).http())
    engine.script(frames([{"type": "usage"}]) * 250_000, DONE)
    assert refusal(shop.post()) == (424, "upstream_error")
    wait_until(lambda: "events take more memory" in str(logs), what="the turn's line")


HUGE = "x" * 200_000
PARTS = [
    {"type": HUGE},
    {"type": "input_file", "file_id": HUGE},
    {"type": "input_file", "file_url": HUGE},
    {"type": "input_file", "filename": HUGE, "file_data": "eA=="},
    {"type": "input_file", "file_data": f"data:{HUGE},!"},
    {"type": "input_image", "image_url": HUGE},
]


@pytest.mark.parametrize(
    "fields",
    [
        *({name: HUGE} for name in ("model", "previous_response_id", "user", "vars", "temperature", HUGE)),
        *({name: [HUGE]} for name in ("input", "attachments", "instructions")),
        *({name: {HUGE: HUGE}} for name in ("vars", "metadata", "extra_fields")),
        *({"input": [user([part])]} for part in PARTS),
        {"extra_fields": {"size": HUGE}},
        {"input": [{"role": HUGE}]},
        {"input": [user("hi"), {"type": HUGE}]},
        {"input": [{"type": "mcp_approval_response", "approval_request_id": HUGE, "approve": True}]},
    ],
    ids=lambda fields: json.dumps(fields).replace(HUGE, "HUGE"),
)
def test_no_reply_or_log_line_quotes_a_huge_value(serve, logs, tmp_path, fields):
    schema = {"properties": {"size": {"type": "string"}}, "additionalProperties": False}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    rule = {"name": "size", "when": '"size" in extra_fields && int(extra_fields.size) > 1', "reject": {}}
    http = serve(agent={"extra_fields_schema": "schema.json"}, rules=[rule]).http()
    reply = http.post("/responses", json={"model": "a", "input": "hi", **fields})

    assert reply.status_code < 500
    assert len(reply.content) + len(str(reply.headers.raw)) + len(str(logs)) < 10_000


def test_a_large_request_reaches_the_engine_whole_with_its_files_in_their_places(shop, engine):
    words = 'é"💡\\\n' * 30_000
    files = [{"type": "input_file", "file_data": data} for data in ("YQ==", "Yg==", "Yw==")]
    said = [user([{"type": "input_text", "text": words}, *some]) for some in (files[:2], files[2:])]
    shop.post(said, extra_fields={"rows": [{"n": n} for n in range(20_000)]}).raise_for_status()

    (earlier,), node = engine.last["history"], engine.last["input"]
    assert earlier["text"] == node["user_prompt"] == words
    assert node["rows"] == [{"n": n} for n in range(20_000)]
    sent = [file["data"] for file in earlier["attachments"] + engine.last["attachments"]]
    assert sent == ["YQ==", "Yg==", "Yw=="]
