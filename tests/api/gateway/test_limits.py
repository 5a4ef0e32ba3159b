"""Limits per key, end user and agent."""

import base64
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from adapter.store.queries import rates
from tests.support import stored
from tests.support.adapter import BASES
from tests.support.processes import wait_until
from tests.support.serving import ask as ask_plainly

every_base = pytest.mark.parametrize("base", BASES)


def pass_seconds(store_url, seconds):
    stored.change(store_url, f"UPDATE counted_requests SET until = until - {seconds}")


def refused(call, code="rate_limit_exceeded", **arguments):
    with pytest.raises(openai.RateLimitError) as raised:
        call(**arguments)
    assert (raised.value.code, raised.value.type) == (code, "rate_limit_error")
    assert int(raised.value.response.headers["retry-after"]) >= 1
    return raised.value


def figures(reply, unit):
    return tuple(reply.headers[f"x-ratelimit-{name}-{unit}"] for name in ("limit", "remaining", "reset"))


def asker(adapter, base="/v1", **options):
    create = adapter.openai(base, **options).responses.with_raw_response.create
    return lambda **body: create(**{"model": "a", "input": "hi", **body})


def with_file(size):
    data = base64.b64encode(b"x" * size).decode()
    return [{"role": "user", "content": [{"type": "input_file", "filename": "a.txt", "file_data": data}]}]


@every_base
def test_requests_a_minute(serve, engine, store_url, base):
    adapter, began = serve(key={"limits": {"requests_per_minute": 2}}), time.time()
    ask = asker(adapter, base)
    assert figures(ask(user="ann"), "requests") == ("2", "1", "1m0s")
    pass_seconds(store_url, 20)
    assert figures(ask(user="bob"), "requests") == ("2", "0", "1m0s")
    pass_seconds(store_url, 15)
    error = refused(ask, user="cat")

    (*counts, reset), taken = figures(error.response, "requests"), time.time() - began
    assert counts == ["2", "0"] and 45 - taken <= int(reset.removesuffix("s")) <= 45
    assert 25 - taken <= int(error.response.headers["retry-after"]) <= 25
    assert "key's limit `requests_per_minute` of 2" in error.message
    refused(adapter.openai(base).files.create, file=b"x", purpose="user_data")
    assert len(engine.requests) == 2
    assert "x-ratelimit-limit-requests" not in asker(adapter, base, secret="other")().headers
    pass_seconds(store_url, 25)
    ask()
    refused(ask)


@pytest.mark.parametrize("level", ["limits", "user_limits"])
def test_requests_still_count_after_a_restart_and_are_forgotten_after_their_minute(serve, store_url, level):
    adapter = serve(key={level: {"requests_per_minute": 2}})
    ask = asker(adapter)
    ask(user="zebra")
    adapter.openai().files.create(file=b"x", purpose="user_data", extra_query={"user": "zebra"})
    adapter.restart()
    refused(ask, user="zebra")
    assert "counted_requests" not in stored.tables_with(store_url, "zebra")
    pass_seconds(store_url, 60)
    adapter.restart()
    wait_until(lambda: stored.count(store_url, "counted_requests") == 0)
    assert figures(ask(user="zebra"), "requests")[1] == "1"


def test_a_limit_that_a_reload_lowers_counts_what_was_let_in_before(serve, store_url):
    adapter = serve(key={"limits": {"requests_per_minute": 5}})
    ask = asker(adapter)
    for _ in range(3):
        pass_seconds(store_url, 20)
        ask()
    adapter.reload(keys=[adapter.tables["keys"][0] | {"limits": {"requests_per_minute": 2}}])
    assert 20 < int(refused(ask).response.headers["retry-after"]) <= 40


def test_a_limit_that_a_reload_adds_counts_the_turns_that_run(adapter, engine):
    ask, hold = asker(adapter), engine.hold()
    with ask(stream=True).parse():
        hold.wait_until_reached()
        adapter.reload(keys=[adapter.tables["keys"][0] | {"limits": {"turns_at_once": 1}}])
        refused(ask)


def test_a_request_that_another_limit_refuses_is_not_counted(serve, engine):
    limits = {"user_limits": {"requests_per_minute": 50}, "limits": {"requests_per_minute": 50}}
    client, hold = serve(key=limits, agent={"turns_at_once": 1}).http(), engine.hold()
    with ThreadPoolExecutor(12) as pool:
        replies = [pool.submit(ask_plainly, client) for _ in range(12)]
        wait_until(lambda: sum(reply.done() for reply in replies) == 11, 30)
        hold.release()
    assert sorted(reply.result().status_code for reply in replies) == [200] + [429] * 11
    assert figures(ask_plainly(client), "requests")[1] == "48"


@pytest.mark.parametrize("setting", ["requests_per_minute", "turns_at_once"])
@pytest.mark.parametrize("prompt", ["hi", "word " * 40_000], ids=["small", "large"])
def test_a_request_that_loses_the_last_place_after_it_was_screened_leaves_nothing(
    serve, engine, store_url, monkeypatch, setting, prompt
):
    adapter, hold = serve(key={"limits": {setting: 1}}), engine.hold()
    monkeypatch.setattr(rates, "counts", lambda tx, limits: [rates.Count()] * len(limits))
    ask = asker(adapter)
    with ask(stream=True).parse():
        hold.wait_until_reached()
        error = refused(ask, input=f"zebra {prompt}", extra_headers={"idempotency-key": "zebra"})
        if setting == "requests_per_minute":
            refused(adapter.openai().files.create, file=b"zebra", purpose="user_data")
    assert f"key's limit `{setting}`" in error.message and len(engine.requests) == 1
    wait_until(lambda: stored.tables_with(store_url, "zebra") == [])


@every_base
def test_one_user_cannot_use_up_the_keys_requests(serve, base):
    limits = {"limits": {"requests_per_minute": 3}, "user_limits": {"requests_per_minute": 1}}
    ask = asker(serve(key=limits), base)
    assert figures(ask(user="ann"), "requests")[:2] == ("1", "0")
    for _ in range(3):
        assert "This user's limit" in refused(ask, user="ann").message
    ask(user="bob")
    ask()
    assert "This key's limit" in refused(ask, user="cat").message


def test_racing_requests_take_no_more_than_the_limit(serve, engine):
    client = serve(key={"limits": {"requests_per_minute": 5, "tokens_per_day": 10**6}}).http()
    with ThreadPoolExecutor(20) as pool:
        replies = pool.map(lambda _: client.post("/responses", json={"model": "a", "input": "hi"}), range(20))
        assert sorted(reply.status_code for reply in replies) == [200] * 5 + [429] * 15
    assert len(engine.requests) == 5


def test_a_retry_that_joins_its_turn_is_not_counted(serve):
    ask = asker(serve(key={"limits": {"requests_per_minute": 1}}))
    first, again = (ask(extra_headers={"idempotency-key": "k"}).parse() for _ in range(2))
    assert first.id == again.id


@every_base
@pytest.mark.parametrize(
    ("settings", "whose", "free"),
    [
        ({"key": {"limits": {"turns_at_once": 1}}}, "key", {"secret": "other"}),
        ({"key": {"user_limits": {"turns_at_once": 1}}}, "user", {"user": "bob"}),
        ({"agent": {"turns_at_once": 1}}, "agent", {"agent": "b"}),
    ],
)
def test_turns_at_once(serve, engine, base, settings, whose, free):
    adapter, hold = serve(**settings), engine.hold()
    ask = asker(adapter, base)
    stream = ask(stream=True).parse()
    hold.wait_until_reached()
    error = refused(ask)
    assert f"This {whose}'s limit `turns_at_once`" in error.message
    assert figures(error.response, "requests") == ("1", "0", "1s")
    options = {name: value for name, value in free.items() if name != "user"}
    asker(adapter, base, **options)(model=free.get("agent", "a"), user=free.get("user"))

    hold.release()
    assert [*stream][-1].type == "response.completed"
    assert ask().parse().status == "completed"


def test_a_turn_keeps_its_place_until_it_ends_however_it_ends(serve, engine):
    adapter = serve(key={"limits": {"turns_at_once": 1}})
    ask, hold = asker(adapter), engine.hold()
    with ask(stream=True).parse() as stream:
        response_id = next(stream).response.id
        hold.wait_until_reached()
    refused(ask)  # its client has left, but it runs on
    adapter.openai().responses.cancel(response_id)
    engine.script(500)
    with pytest.raises(openai.APIStatusError, match="424"):
        ask()
    ask()


@every_base
@pytest.mark.parametrize("level", ["limits", "user_limits"])
def test_stored_bytes_count_uploads_and_inline_files(serve, base, level):
    adapter = serve(key={level: {"stored_file_bytes": 100}})
    client, ask = adapter.openai(base), asker(adapter, base)
    upload = client.files.create(file=b"x" * 60, purpose="user_data")
    inline = ask(input=with_file(30)).parse()
    ask(extra_body={"attachments": [upload.id]})
    adapter.restart()

    error = refused(client.files.create, "insufficient_quota", file=b"x" * 11, purpose="user_data")
    assert figures(error.response, "bytes")[:2] == ("100", "10")
    refused(ask, "insufficient_quota", input=with_file(11))
    if level == "limits":
        refused(ask, "insufficient_quota", input=with_file(11), user="bob")
    else:
        ask(input=with_file(100), user="bob")
    client.responses.delete(inline.id)
    client.files.create(file=b"x" * 40, purpose="user_data")
    client.files.delete(upload.id)
    ask(input=with_file(60))


def test_the_files_of_a_running_turn_count_once(serve, engine):
    adapter, hold = serve(key={"limits": {"stored_file_bytes": 100}}), engine.hold()
    ask = asker(adapter)
    with ask(input=with_file(50), stream=True).parse():
        hold.wait_until_reached()
        refused(ask, "insufficient_quota", input=with_file(51))
        ask(input=with_file(50))


def test_racing_files_store_no_more_than_the_limit(serve):
    client = serve(key={"limits": {"stored_file_bytes": 50}}).http()

    def store(number):
        if number % 2:
            return client.post("/files", files={"file": b"x" * 10}).status_code
        return client.post("/responses", json={"model": "a", "input": with_file(10)}).status_code

    with ThreadPoolExecutor(24) as pool:
        assert sorted(pool.map(store, range(24))) == [200] * 5 + [429] * 19
