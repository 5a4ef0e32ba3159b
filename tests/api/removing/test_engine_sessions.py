"""An engine's session is deleted across stops, crashes and outages."""

import signal
import socket
import time

import pytest

from tests.api.removing.steps import AFTER_A_CRASH, command, delete_thread, erase, wait_until_done
from tests.support import stored
from tests.support.adapter import SECRET, AdapterProcess
from tests.support.engine import DONE, Hold, text
from tests.support.metrics import samples
from tests.support.processes import wait_until
from tests.support.serving import HeldTurn, config_text
from tests.support.shop import Shop
from tests.support.websocket import Socket


@pytest.fixture
def process(engine, store_url, tmp_path):
    with AdapterProcess(
        config_text(store_url, engine, f'delete_url = "{engine.url}/delete"'), tmp_path
    ) as running:
        yield running


def end(process, how=signal.SIGKILL):
    process.popen.send_signal(how)
    process.popen.wait(60)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "crash"])
def test_deletes_that_an_outage_held_up_are_made_by_the_next_process(process, serve, engine, how):
    shop = Shop(process.http())
    first = shop.say("zebra")
    for _ in range(20):
        shop.say("again", first.id)
    engine.delete_status = 503
    assert shop.delete(first.id).is_success
    end(process, how)
    assert len(engine.sessions) == 20
    engine.delete_status = 204
    serve(agent={"delete_url": f"{engine.url}/delete"})
    wait_until(lambda: not engine.sessions, AFTER_A_CRASH)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "crash"])
def test_a_sockets_unstored_turns_go_with_their_sessions(process, serve, engine, store_url, how):
    with Socket(process) as connection:
        for _ in range(30):
            connection.ask("zebra", store=False)
        end(process, how)
    assert len(engine.sessions) == (0 if how == signal.SIGTERM else 30)
    serve(agent={"delete_url": f"{engine.url}/delete"})
    wait_until(lambda: not engine.sessions, AFTER_A_CRASH)
    wait_until(lambda: stored.places_with(store_url, "zebra") == [])


def test_a_crashed_first_turn_is_erased_with_no_server_running(process, engine, store_url):
    HeldTurn(process.http(), engine, input="zebra", user="zebra-ann")
    wait_until(lambda: stored.tables_with(store_url, '"s1"'))
    end(process)
    erase(process)
    assert (engine.deletes, stored.places_with(store_url, "zebra")) == ([{"session_id": "s1"}], [])


@pytest.mark.parametrize(("answer", "status"), [(204, 0), (404, 0), (400, 3)])
def test_a_session_that_was_never_named_is_asked_for_by_its_turn(process, engine, answer, status):
    engine.names_sessions, engine.delete_status = False, answer
    turn = HeldTurn(process.http(), engine, user="zebra-ann")
    end(process)
    printed = erase(process, status=status).stdout
    assert engine.deletes == [{"session_id": None, "response_id": turn.id}] * (answer == 204)
    assert (f"agent a: session begun by {turn.id}" in printed) == (status == 3)


def test_an_upload_that_a_crash_cut_short_has_its_owner(process, store_url):
    form = '--b\r\ncontent-disposition: form-data; name="user"\r\n\r\nzebra-ann\r\n'
    form += (
        '--b\r\ncontent-disposition: form-data; name="file"; filename="a.txt"\r\n\r\n' + "zebra " * 200_000
    )
    head = (
        f"POST /v1/files HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {SECRET}\r\ncontent-length: 9000000\r\n"
    )
    with socket.create_connection(("127.0.0.1", process.port)) as client:
        client.sendall(f"{head}content-type: multipart/form-data; boundary=b\r\n\r\n{form}".encode())
        wait_until(lambda: stored.count(store_url, "file_chunks"))
        end(process)
    erase(process)
    assert stored.places_with(store_url, "zebra") == []


def test_a_running_turn_keeps_its_session_until_it_ends(ann, engine):
    first, hold = ann.say(), engine.hold()
    with ann.running(after=first.id) as turn:
        ann.delete(first.id)
        time.sleep(1.2)
        assert engine.deletes == []
        hold.release()
        assert turn.finish()["status"] == "completed"
    assert wait_until(lambda: engine.deletes) == [{"session_id": "s1"}]


def test_a_session_that_the_engine_replaced_goes_with_the_thread(ann, engine, store_url):
    first = ann.say()
    engine.script({"type": "session", "id": "renamed"}, text("ok"), DONE)
    ann.say(after=first.id)
    assert engine.deletes == []
    delete_thread(ann, first.thread)
    wait_until_done(store_url)
    assert sorted(body["session_id"] for body in engine.deletes) == ["renamed", "s1"]


def test_the_id_of_a_session_that_the_engine_has_lost_is_never_sent_again(ann, engine, store_url):
    """It may be someone else's by now."""
    first = ann.say()
    engine.sessions.clear()
    ann.say(after=first.id)
    delete_thread(ann, first.thread)
    wait_until_done(store_url)
    assert engine.deletes == [{"session_id": "s2"}]


def test_an_engine_that_hangs_holds_up_no_other(serve, engine, store_url):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        agent = {"engine": "workflow", "url": f"{engine.url}/run", "delete_url": f"{engine.url}/delete"}
        stuck = agent | {"delete_url": f"http://127.0.0.1:{silent.getsockname()[1]}/delete"}
        shop = Shop(serve(agents={"a": agent, "b": stuck}).http())
        for model in "bba":
            delete_thread(shop, shop.say(model=model).thread)
        assert wait_until(lambda: engine.deletes, 8) == [{"session_id": "s3"}]


def test_a_metric_shows_how_much_waits_and_for_how_long(serve, engine, logs):
    adapter = serve(agent={"delete_url": f"{engine.url}/delete"}, key={"admin": True})
    shop = Shop(adapter.http())

    def figures():
        found = samples(adapter.http("").get("/metrics"))
        return [found[f"removals_{name}", "a", "engine"] for name in ("waiting", "oldest_seconds")]

    def logged():
        return {line["session_id"] for line in logs if line["event"] == "session_not_deleted"}

    assert figures() == [0, 0]
    engine.delete_status = 500
    for _ in range(3):
        delete_thread(shop, shop.say().thread)
    wait_until(lambda: figures()[0] == 3 and figures()[1] > 1)
    wait_until(lambda: logged() == {"s1", "s2", "s3"})
    engine.delete_status = 204
    wait_until(lambda: figures() == [0, 0])
    assert engine.sessions == set()


@pytest.mark.timeout(400)  # seven commands
def test_sessions_that_an_operator_has_deleted_are_struck_off(adapter, ann):
    for _ in range(3):
        ann.say(model="b")
    erase(adapter, status=3)
    forget = ("store", "forget", "--agent", "b")
    assert command(adapter, *forget, "s2").stdout == "Forgot 1 engine sessions of the agent b.\n"
    assert "s2" not in erase(adapter, status=3).stdout
    assert "Forgot 0" in command(adapter, *forget, "--backend", "http://127.0.0.1:1").stdout
    assert "Forgot 2" in command(adapter, *forget).stdout
    erase(adapter)


def test_a_turn_that_is_cancelled_before_its_session_is_named(ann, engine, store_url):
    engine.names_sessions = False
    engine.script(text("so far"), Hold())
    with ann.running() as turn:
        delete_thread(ann, turn.thread)
    wait_until_done(store_url)
    assert engine.deletes == [{"session_id": None, "response_id": turn.id}]
