"""Which backend gets a new thread, and how a thread stays there."""

import tomllib

import httpx
import pytest
import respx

from tests.api.backends.fleet import agent_on
from tests.api.beyond_text.test_client_tools import TOOLS, call, output
from tests.api.test_approvals import answer
from tests.engines.calls import say
from tests.engines.test_third_party import CONFIG, lines, place, site  # noqa: F401
from tests.support.engine import DONE, failure, pause
from tests.support.processes import wait_until
from tests.support.shop import Shop, user


@pytest.mark.parametrize("weights", [(1, 1, 1), (3, 1, 0), (0.9, 0, 0.1)])
def test_new_threads_are_shared_out_by_weight(fleet, servers, weights):
    shop = fleet.use(dict(zip(servers, weights, strict=True)))
    for _ in range(60):
        shop.say()
    for server, weight in zip(servers, weights, strict=True):
        assert len(server.requests) == pytest.approx(60 * weight / sum(weights), abs=3 if weight else 0)


def test_a_thread_stays_through_a_drain_a_new_order_and_a_restart(fleet, old, new):
    said = fleet.use({old: 1, new: 0}).say("one")
    shop = fleet.use({new: 1, old: 0})
    said = shop.say("two", said.id)
    shop.say("fresh")
    Shop(fleet.adapter.restart().http()).say("three", said.id)
    assert (old.prompts, old.session, old.history) == (["one", "two", "three"], "s1", [])
    assert new.prompts == ["fresh"]


@pytest.mark.postgres
def test_a_thread_stays_whichever_replica_runs_its_turn(serve, postgres, old, new):
    store = {"url": postgres.new_database()}
    here, there = (
        Shop(serve(store=store, agents={"a": agent_on(weights)}).http())
        for weights in ({old: 1, new: 0}, {new: 1, old: 0})
    )
    first = here.say("one")
    old.hold()
    with there.running("two", first.id) as turn:
        assert here.cancel(turn.id).json()["status"] == "cancelled"
    assert (old.prompts, old.await_cancels()) == (
        ["one", "two"],
        [{"session_id": "s1", "response_id": turn.id}],
    )
    assert new.requests == new.cancels == []


def test_a_thread_without_a_session_stays_too(fleet, old, new):
    old.names_sessions = False
    first = fleet.use({old: 1, new: 0}).say("one")
    fleet.use({old: 0, new: 1}).say("two", first.id)
    assert (old.history, new.requests) == (["one", "re: one"], [])


def test_a_first_turn_that_fails_leaves_its_thread_with_its_session(fleet, old, new):
    old.script(failure())
    failed = fleet.use({old: 1, new: 0}).fail("one")
    fleet.use({new: 1, old: 0}).say("two", thread=failed.thread)
    assert (old.session, new.requests) == ("s1", [])


def test_a_cancel_goes_to_the_threads_backend(fleet, old, new):
    first = fleet.use({old: 0, new: 1}).say()
    shop = fleet.use({old: 1, new: 0})
    new.hold()
    with shop.running(after=first.id) as turn:
        fleet.use({old: 1}).cancel(turn.id)
    assert (new.await_cancels(), old.cancels) == ([{"session_id": "s1", "response_id": turn.id}], [])


def test_an_approval_and_a_tools_output_go_to_the_backend_that_waits(fleet, old, new):
    shop = fleet.use({old: 0, new: 1}, client_tools=True)
    new.script(pause(), DONE)
    new.script(call(), DONE)
    paused, asking = shop.say(), shop.say(tools=TOOLS)
    shop = fleet.use({old: 1, new: 0}, client_tools=True)
    shop.say([answer(paused)])
    assert (new.session, new.last["resume"]["approve"]) == ("s1", True)
    shop.say([output(asking.output[-1])], tools=TOOLS)
    assert (new.session, new.last["tool_results"]) == ("s2", [{"id": "e1", "output": "sunny"}])
    assert old.requests == []


def test_a_fork_is_a_new_thread(fleet, old, new):
    shop = fleet.use({old: 1, new: 0})
    first = shop.say("one")
    shop.say("two", first.id)
    fleet.use({old: 0, new: 1}).say("other", first.id)
    assert (new.session, new.history) == (None, ["one", "re: one"])


def test_a_thread_that_no_engine_has_seen_is_new(fleet, old, new):
    shop = fleet.use({old: 0, new: 1})
    compacted = shop.http.post("/responses/compact", json={"model": "a", "input": [user("earlier")]}).json()
    shop.say([*compacted["output"], user("now")])
    assert (old.requests, new.prompts, new.history) == ([], ["now"], ["earlier"])


def test_a_thread_stays_when_its_url_becomes_one_of_several_backends(fleet, old, new):
    first = fleet.use(old).say("one")
    fleet.use({new: 1, old: 0}).say("two", first.id)
    assert (old.session, old.history, new.requests) == ("s1", [], [])


def test_a_thread_stays_when_its_backend_becomes_the_plain_url(fleet, old, new):
    first = fleet.use({old: 0, new: 1}).say("one")
    fleet.use(new).say("two", first.id)
    assert (new.session, new.history) == ("s1", [])


def test_sessions_go_on_at_a_plain_url_that_is_edited(fleet, old, new, logs):
    first = fleet.use(old, on_lost_session="fail").say("one")
    new.sessions = old.sessions
    second = fleet.use(new, on_lost_session="fail").say("two", first.id)
    assert (new.session, new.history) == ("s1", [])
    fleet.use({old: 1, new: 0}).say("three", second.id)
    assert new.prompts == ["two", "three"]
    turns = wait_until(lambda: (found := [line for line in logs if line["event"] == "turn"])[2:] and found)
    assert [line.get("backend") for line in turns] == [None, None, new.name]


def test_a_slash_at_the_end_makes_no_other_backend(serve):
    hosts = []

    def engine(request):
        hosts.append(request.url.host)
        return httpx.Response(200, json=[{"type": "session", "id": "s1"}, DONE])

    def on(*backends):
        agents = {"a": {"engine": "workflow", "backends": backends}}
        return serve(agents=agents, transport=httpx.MockTransport(engine))

    adapter = on({"url": "http://old.test/"})
    first = Shop(adapter.http()).say()
    adapter.stop()
    Shop(on({"url": "http://new.test"}, {"url": "http://old.test", "weight": 0}).http()).say(after=first.id)
    assert hosts == ["old.test", "old.test"]


def test_a_third_partys_connector_finds_each_backend_in_its_url(site, serve):  # noqa: F811
    place(site)
    agent = tomllib.loads(CONFIG)["agents"]["support"]
    del agent["url"]
    desks = respx.Router()
    desks.post("http://down.test/ask").side_effect = httpx.ConnectError
    up = desks.post("http://up.test/ask")
    up.return_value = lines({"ticket": "t1"}, {"words": "Hello"}, {"end": True})
    agent["backends"] = [{"url": "http://down.test"}, {"url": "http://up.test", "weight": 0}]
    client = serve(agents={"agent": agent}, transport=httpx.MockTransport(desks.async_handler)).openai()

    assert say(client, "hi").output_text == "Hello"
    assert b'"queue":"lamps"' in up.calls.last.request.content
