"""Warm-up and `store: false`, which only a socket has."""

import pytest
from sqlalchemy import func, select

from adapter.store.queries import responses
from adapter.store.schema import tables
from tests.support.adapter import STATEFUL, AdapterProcess, run_command
from tests.support.console import KEYS, Operator
from tests.support.engine import failure
from tests.support.processes import wait_until
from tests.support.serving import ask, code_of, config_text, text_of
from tests.support.websocket import Socket

NOT_FOUND = (400, "previous_response_not_found")
STRAY_OUTPUT = [{"type": "function_call_output", "call_id": "call_none", "output": "x"}]


@pytest.fixture
def socket(adapter):
    with Socket(adapter) as opened:
        yield opened


def kept(adapter):
    """How many threads and responses the store has."""
    counts = [select(func.count()).select_from(table) for table in (tables.threads, tables.responses)]
    return tuple(adapter.read(lambda tx: [tx.rows(count)[0][0] for count in counts]))


def said(role, words):
    return {"role": role, "content": words}


@pytest.mark.parametrize("store", [True, False])
def test_a_warm_up_calls_no_engine_and_its_input_holds(socket, engine, store):
    warm = socket.ask(
        [said("developer", "Be brief."), said("user", "I am Ann.")], generate=False, store=store
    )
    assert not engine.requests and warm["usage"]["total_tokens"] == 0
    turn = [said("developer", "Be kind."), said("user", "Who am I?")]
    assert text_of(socket.ask(turn, previous_response_id=warm["id"], store=store)) == "re: Who am I?"
    assert engine.last["instructions"] == "Be brief.\n\nBe kind."
    assert engine.history == ["I am Ann."]


@pytest.mark.parametrize("given", [[], None, [said("developer", "Be brief.")]])
def test_a_warm_up_needs_no_user_message_and_keeps_the_session(socket, engine, given):
    last = socket.ask(given, generate=False, store=False)
    last = socket.ask("one", previous_response_id=last["id"], store=False)
    last = socket.ask(given, generate=False, previous_response_id=last["id"], store=False)
    socket.ask("two", previous_response_id=last["id"], store=False)
    assert [request["input"]["session_id"] for request in engine.requests] == [None, "s1"]


def test_a_warm_up_meets_the_rules(serve):
    rule = {"name": "no", "when": 'prompt.contains("refund")', "reject": {"code": "no_refunds"}}
    with Socket(serve(rules=[rule])) as socket:
        assert socket.refused("a refund", generate=False) == (403, "no_refunds")


def test_the_stateful_base_has_no_warm_up_and_stores_every_turn(adapter):
    with Socket(adapter, STATEFUL) as socket:
        assert socket.refused(generate=False) == (400, "unsupported_parameter")
        first = socket.ask(store=False)["id"]
        assert socket.refused(7, previous_response_id=first)[0] == 400
        assert socket.ask(previous_response_id=first)
    assert adapter.openai(STATEFUL).responses.retrieve(first).output_text == "re: hi"


def test_an_unstored_turn_is_only_for_its_socket_and_goes_with_it(serve, engine):
    adapter = serve(keys=KEYS)
    with Socket(adapter) as socket, Socket(adapter) as other, adapter.http() as http:
        first = socket.ask("secret", store=False)["id"]
        assert socket.ask(previous_response_id=first, store=False) and engine.session == "s1"
        assert other.refused(previous_response_id=first, store=False) == NOT_FOUND
        for path in (f"/responses/{first}", f"/responses/{first}/input_items"):
            assert code_of(http.get(path)) == (404, "response_not_found")
        assert code_of(ask(http, previous_response_id=first)) == (404, "response_not_found")
        assert http.get("/threads").json()["data"] == http.get("/search?q=secret").json()["data"] == []
        assert kept(adapter) == (1, 2)
    wait_until(lambda: kept(adapter) == (0, 0))
    assert adapter.http().get("/usage").json()["total_tokens"] == 10


@pytest.mark.parametrize("store", [False, True])
def test_a_response_says_whether_it_is_stored(adapter, store):
    with Socket(adapter) as socket:
        socket.send(store=store)
        assert {event["response"]["store"] for event in socket.rest() if "response" in event} == {store}
    assert ask(adapter.http(), store=store).json()["store"] is True


def test_the_console_counts_unstored_turns_and_shows_none(serve, engine):
    adapter = serve(keys=KEYS)
    with Socket(adapter) as socket, Operator(adapter.url) as operator:
        operator.sign_in()
        engine.script(failure())
        socket.send("secret", store=False)
        failed = socket.rest()[0]["response"]["id"]
        engine.hold()
        socket.send("secret", store=False)
        running = socket.until("response.output_text.delta")[0]["response"]["id"]
        overview = operator.read("overview")
        assert (overview["running_count"], overview["running"], overview["failures"]) == (1, [], [])
        assert operator.read("threads")["threads"] == operator.read("threads", q="secret")["threads"] == []
        for turn in (failed, running):
            thread = adapter.read(lambda tx, turn=turn: responses.place(tx, turn[5:])).thread_id
            for path in (f"turns/{turn}", f"threads/{thread}"):
                assert operator.get(path).status_code == 404, path
            for pasted in (turn, thread):
                assert operator.read("threads", q=pasted) == {"threads": [], "next": None, "unknown_id": True}
    wait_until(lambda: kept(adapter) == (0, 0))  # the running one is cancelled
    assert engine.await_cancels()


def test_an_unstored_turn_can_be_erased(adapter, socket, engine, store_url, tmp_path):
    first = socket.ask(store=False, user="ann")["id"]
    (config := tmp_path / "adapter.toml").write_text(
        config_text(store_url, engine, f'delete_url = "{engine.url}/delete"')
    )
    run_command("erase", "--config", config, "--key", "shop", "--user", "ann")
    assert kept(adapter) == (0, 0)
    assert socket.refused(previous_response_id=first, store=False, user="ann") == NOT_FOUND


def test_a_failed_continuation_evicts_an_unstored_parent(socket, engine):
    first = socket.ask(store=False)["id"]
    assert socket.refused(STRAY_OUTPUT, previous_response_id=first, store=False)[0] == 400
    assert socket.refused(previous_response_id=first.removeprefix("resp_"), store=False) == NOT_FOUND

    second = socket.ask(store=False)["id"]
    engine.script(failure())
    socket.send(previous_response_id=second, store=False)
    assert socket.rest()[-1]["error"]["code"] == "upstream_error"
    assert socket.refused(previous_response_id=second, store=False) == NOT_FOUND


def test_a_stored_parent_and_another_lanes_are_not_evicted(socket):
    for fields in ({"store": True}, {"store": False, "stream_id": "a"}):
        first = socket.ask(**fields)["id"]
        assert socket.refused(STRAY_OUTPUT, previous_response_id=first, store=False)[0] == 400
        assert socket.ask(previous_response_id=first, **fields)


def test_an_unstored_turn_leaves_a_stored_thread_as_it_was(adapter, engine):
    with Socket(adapter) as socket:
        first = socket.ask("one")["id"]
        socket.ask("aside", previous_response_id=first, store=False)
        assert engine.history == ["one", "re: one"]
    wait_until(lambda: kept(adapter) == (1, 1))
    ask(adapter.http(), "two", previous_response_id=first).raise_for_status()
    assert engine.session == "s1"


def test_a_stored_turn_keeps_the_unstored_history_that_it_stands_on(adapter, engine):
    with Socket(adapter) as socket:
        first = socket.ask("one", store=False)["id"]
        second = socket.ask("two", previous_response_id=first)["id"]
        socket.ask("aside", previous_response_id=first, store=False)
    wait_until(lambda: kept(adapter) == (2, 2))
    client = adapter.openai()
    items = client.responses.input_items.list(second, order="asc")
    assert [item.content[0].text for item in items] == ["one", "re: one", "two"]
    assert adapter.http().get(f"/responses/{first}").status_code == 404
    assert client.responses.create(model="a", input="three", previous_response_id=second)
    assert engine.session == "s2"


def test_a_compaction_continues_an_unstored_session(socket, engine):
    first = socket.ask("one", store=False)["id"]
    compacted = socket.ask([{"type": "compaction_trigger"}], previous_response_id=first, store=False)
    socket.ask([*compacted["output"], said("user", "two")], store=False)
    assert [request["input"]["session_id"] for request in engine.requests] == [None, "s1"]


def test_what_a_crash_leaves_goes_once_its_process_is_known_to_be_gone(serve, engine, store_url, tmp_path):
    with AdapterProcess(config_text(store_url, engine), tmp_path) as process, Socket(process) as socket:
        socket.ask()
        socket.ask(store=False)
        process.popen.kill()
        process.popen.wait()
    adapter = serve()
    wait_until(lambda: kept(adapter) == (1, 1), 40)
