"""The bytes that requests hold in memory, for the process and for one key."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from adapter.config.limits import MIB
from tests.support.adapter import SECRET
from tests.support.engine import DONE, Hold, text
from tests.support.processes import wait_until
from tests.support.raw_client import RawClient
from tests.support.shop import Shop, refusal, user

KEY_IS_FULL = (429, "rate_limit_exceeded")
SERVER_IS_FULL = (503, "server_busy")
FORM = "multipart/form-data; boundary=b"
# Large requests can take 14 MiB of each key's 16, and 28 of the process's 32.
LIMITS = {"in_flight_bytes": 32 * MIB}


@pytest.fixture
def adapter(serve):
    """Whatever a test does, all its room must come back."""
    keys = [{"name": name, "secret": name} for name in ("other", "third")]
    running = serve(limits=LIMITS, keys=[{"name": "shop", "secret": SECRET}, *keys])
    yield running
    wait_until_empty(running)


def wait_until_empty(adapter):
    memory = adapter.services.memory
    wait_until(lambda: not memory.used and not list(memory), what="the memory to be free")


@contextlib.contextmanager
def filled(adapter, *secrets):
    """Unfinished bodies take all that large requests can of each key's share."""
    with contextlib.ExitStack() as clients:
        for secret in secrets * 2:
            clients.enter_context(RawClient(adapter)).begin_body("/v1/responses", 7 * MIB - 50_000, secret)
        yield


def refusal_unread(adapter, size, secret=SECRET, path="/v1/responses", **headers):
    with RawClient(adapter) as client:
        said = client.begin("POST", path, secret, content_length=size, **headers).refusal()
        assert int(client.headers["retry-after"]) >= 1
        return said


@pytest.mark.parametrize("path", ["/v1/responses", "/v1/chat/completions", "/agent/a/responses"])
def test_a_full_key_is_refused_before_its_body_is_read(adapter, shop, path):
    with filled(adapter, SECRET):
        assert refusal_unread(adapter, 2 * MIB, path=path) == KEY_IS_FULL
        assert shop.say().status == "completed"
        assert Shop(adapter.http(secret="other")).say("x" * 4 * MIB).status == "completed"
    wait_until_empty(adapter)
    assert shop.say("x" * 2 * MIB).status == "completed"


def test_a_full_process_refuses_large_requests_and_serves_ordinary_ones(adapter, shop):
    with filled(adapter, "other", "third"):
        assert refusal_unread(adapter, 2 * MIB) == SERVER_IS_FULL
        assert refusal(shop.post("x" * 2 * MIB)) == SERVER_IS_FULL
        assert shop.say().status == "completed"


def test_a_body_of_no_declared_size_is_refused_as_it_arrives(adapter):
    with filled(adapter, SECRET), RawClient(adapter) as client:
        client.begin("POST", "/v1/responses", transfer_encoding="chunked")
        client.send(b"%x\r\n%s\r\n" % (MIB + 1, b" " * (MIB + 1)))
        assert client.refusal() == KEY_IS_FULL


def test_open_uploads_count(adapter):
    with filled(adapter, SECRET), RawClient(adapter) as first, RawClient(adapter) as second:
        for client in (first, second):
            client.begin_body("/v1/files", 20 * MIB, content_type=FORM)
        assert refusal_unread(adapter, 20 * MIB, path="/v1/files", content_type=FORM) == KEY_IS_FULL


def test_a_turn_holds_its_request_until_it_ends_though_its_client_has_left(adapter, shop, engine):
    hold = engine.hold()
    with shop.running("x" * 10 * MIB):
        (run,) = adapter.services.runs
    wait_until(lambda: not run.journal.readers, what="the client to leave")
    assert refusal_unread(adapter, 6 * MIB) == KEY_IS_FULL
    hold.release()


@pytest.mark.parametrize(
    "limits", [{"in_flight_bytes": MIB}, {"in_flight_bytes": MIB, "key_in_flight_bytes": 8 * MIB}]
)
def test_what_the_other_limits_allow_fits_an_idle_server(serve, limits):
    adapter, prompt = serve(limits=limits), "é" + "x" * MIB
    shop = Shop(adapter.http())
    said = shop.say([user(prompt), user(prompt)])
    assert said.texts == [f"re: {prompt}"]
    for read in (
        lambda: shop.read(said.id).texts == said.texts,
        lambda: shop.replay(said.id)[-1]["response"]["output"] == said.output,
        lambda: shop.transcript(said.id) == [prompt, prompt],
        lambda: shop.http.post("/files", files={"file": ("a.txt", b"x" * 20 * MIB)}).status_code == 200,
    ):
        wait_until_empty(adapter)
        assert read()


def stalled_reader(adapter, clients, path):
    client = clients.enter_context(RawClient(adapter, small_buffer=True))
    return client.begin("GET", path).reply()


def test_readers_of_one_answer_share_it(adapter, shop, engine):
    engine.script(*[text("lamp " * 20_000)] * 80, DONE)
    said = shop.say()
    with contextlib.ExitStack() as clients:
        replies = [
            stalled_reader(adapter, clients, f"/v1/responses/{said.id}?stream=true") for _ in range(10)
        ]
        assert [reply.status for reply in replies] == [200] * 10
        assert 8_000_000 < adapter.services.memory.used < 12_000_000


@pytest.mark.parametrize("route", ["", "?stream=true", "/input_items"])
def test_stalled_readers_of_different_responses_fill_their_key(adapter, shop, engine, route):
    for _ in range(2):
        engine.script(*([DONE] if route == "/input_items" else [text("x" * 9 * MIB), DONE]))
    first, second = (shop.say("y" * (9 * MIB if route == "/input_items" else 1)) for _ in range(2))
    wait_until_empty(adapter)
    with contextlib.ExitStack() as clients:
        assert stalled_reader(adapter, clients, f"/v1/responses/{first.id}{route}").status == 200
        assert refusal(shop.http.get(f"/responses/{second.id}{route}")) == KEY_IS_FULL
    wait_until_empty(adapter)
    with contextlib.ExitStack() as clients:
        assert stalled_reader(adapter, clients, f"/v1/responses/{second.id}{route}").status == 200


def test_answers_that_find_no_room_wait_for_it_and_arrive_whole(adapter, shop, engine):
    first_start, second_start, first_end, words = Hold(), Hold(), Hold(), [text("lamp " * 20_000)] * 15
    engine.script(text("."), first_start, *words, first_end, DONE)
    engine.script(text("."), second_start, *words, DONE)
    with filled(adapter, SECRET), shop.running() as first, shop.running() as second:
        run, waiting = adapter.services.runs
        first_start.release()
        wait_until(lambda: len(run.journal.entries) > 15, what="the first answer to pass the bound")
        second_start.release()
        wait_until(lambda: len(waiting.journal.entries) > 1, what="the second answer to grow")
        assert Shop(adapter.http(secret="other")).say().status == "completed"
        assert len(waiting.journal.entries) < 14
        first_end.release()
        with ThreadPoolExecutor() as pool:
            for response in pool.map(lambda turn: turn.finish(), (first, second)):
                assert response["output"][0]["content"][0]["text"] == "." + "lamp " * 300_000


def test_a_fork_counts_the_history_that_it_sends(adapter, shop, engine):
    first = shop.say("x" * 2 * MIB)
    shop.say(after=first.id)
    wait_until_empty(adapter)
    with filled(adapter, "other", "third"):
        assert refusal(shop.post(after=first.id)) == SERVER_IS_FULL
        assert len(engine.requests) == 2
    wait_until_empty(adapter)
    shop.say(after=first.id)
    assert engine.history[0] == "x" * 2 * MIB


@pytest.mark.parametrize("limit", ["turns_at_once", "requests_per_minute"])
def test_a_keys_own_limits_refuse_a_large_body_unread_but_not_a_retry(serve, engine, limit):
    adapter = serve(key={"limits": {limit: 1}})
    shop, hold, keyed = Shop(adapter.http()), engine.hold(), {"idempotency-key": "once"}
    with shop.running("x" * MIB, headers=keyed) as turn:
        assert refusal_unread(adapter, 2 * MIB) == KEY_IS_FULL
        assert refusal_unread(adapter, 1000, content_encoding="gzip") == KEY_IS_FULL
        with shop.running("x" * MIB, headers=keyed) as retry:
            assert retry.id == turn.id
    hold.release()


def test_an_upload_past_the_stored_bytes_is_refused_unread_or_as_it_arrives(serve):
    adapter, spent = serve(key={"limits": {"stored_file_bytes": MIB}}), (429, "insufficient_quota")
    assert refusal_unread(adapter, 20 * MIB, path="/v1/files", content_type=FORM) == spent
    start = b'--b\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\n' + b"x" * 2 * MIB
    with RawClient(adapter) as client:
        client.begin("POST", "/v1/files", transfer_encoding="chunked", content_type=FORM)
        assert client.send(b"%x\r\n%s\r\n" % (len(start), start)).refusal() == spent
    assert adapter.http().post("/files", files={"file": ("a", b"x" * MIB)}).status_code == 200


def test_the_metrics_show_what_is_held_and_refused(serve):
    keys = [{"name": "shop", "secret": SECRET}, {"name": "ops", "secret": "ops", "admin": True}]
    adapter = serve(limits=LIMITS, keys=keys)
    with filled(adapter, SECRET):
        refusal_unread(adapter, 2 * MIB)
        lines = adapter.http("", secret="ops").get("/metrics").text.splitlines()
    figures = {
        name: json.loads(value)
        for name, value in (line.split()[:2] for line in lines if "in_flight" in line and line[0] != "#")
    }
    assert 13 * MIB < figures["adapter_in_flight_bytes"] < 14 * MIB
    assert figures['adapter_in_flight_refusals_total{limit="key_in_flight_bytes"}'] == 1
