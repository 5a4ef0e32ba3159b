"""A backend cannot be connected to, or has left the config. A turn moves only if it never got there."""

import httpx
import pytest

from adapter.engines import backends
from adapter.engines.errors import NoCredentials
from adapter.engines.registry import BUILT_IN
from tests.api.backends.fleet import agent_on
from tests.api.beyond_text.test_client_tools import TOOLS, call, output
from tests.api.test_approvals import answer
from tests.support.engine import DONE, RESET, Hold, failure, pause, text
from tests.support.logs import lines
from tests.support.processes import wait_until
from tests.support.shop import Shop, refusal

UNREACHABLE, LOST = (502, "upstream_unreachable"), (424, "session_lost")


@pytest.fixture(autouse=True)
def long_pass_over(monkeypatch):
    monkeypatch.setattr(backends, "PASS_OVER_SECONDS", 3600)


def let_time_pass(fleet):
    for backend in fleet.adapter.services.loaded.agents["a"].backends:
        backend.next_try = 0


def test_a_standby_takes_threads_only_when_no_other_can_be_reached(fleet, old, new, spare):
    shop = fleet.use({spare: 0, old: 1, new: 1})
    old.stop()
    for _ in range(5):
        shop.say()
    assert (len(new.requests), spare.requests) == (5, [])
    new.stop()
    first = shop.say("one")

    old.start()
    let_time_pass(fleet)
    shop.say("fresh")
    shop.say("two", first.id)
    assert (old.prompts, spare.prompts) == (["fresh"], ["one", "two"])


def test_a_backend_is_passed_over_for_a_while(fleet, old, new, logs):
    shop = fleet.use({old: 1, new: 0})
    old.stop()
    shop.say("one")
    old.start()
    shop.say("two")
    assert fleet.metrics()["backend_up", "a", old.name] == 0
    let_time_pass(fleet)
    shop.say("three")
    shop.say("four")

    assert (new.prompts, old.prompts) == (["one", "two"], ["three", "four"])
    assert fleet.metrics()["backend_up", "a", old.name] == 1
    changes = [(line["event"], line["backend"]) for line in logs if line["event"].startswith("backend_")]
    assert changes == [("backend_unreachable", old.name), ("backend_reachable", old.name)]


def test_one_turn_finds_out_if_a_backend_is_back(serve, old, new):
    adapter = serve(agents={"a": agent_on({old: 1, new: 0})}, limits={"connect_seconds": 3600})
    shop = Shop(adapter.http())
    old.stop()
    shop.say("one")
    old.start()
    adapter.services.loaded.agents["a"].backends.first.next_try = 0
    old.hold()
    with shop.running("trial"):
        shop.say("meanwhile")
    assert (old.prompts, new.prompts) == (["trial"], ["one", "meanwhile"])


def test_a_session_is_not_given_up_without_a_try(fleet, old, new):
    shop = fleet.use({old: 1, new: 0})
    first = shop.say("one")
    old.stop()
    shop.say("elsewhere")
    old.start()
    shop.say("two", first.id)
    assert (old.prompts, old.session) == (["one", "two"], "s1")


def test_a_thread_that_moves_is_reseeded_and_stays_moved(fleet, old, new, logs):
    stranger = fleet.use({old: 0, new: 1}).say("a stranger's")
    shop = fleet.use({old: 1, new: 0})
    first = shop.say("one")
    old.stop()
    second = shop.say("two", first.id)
    assert (second.thread, new.session, new.history) == (first.thread, None, ["one", "re: one"])

    old.start()
    fleet.use({old: 1, new: 0}).say("three", second.id)
    assert (old.prompts, new.session, new.history) == (["one"], "s2", [])
    shop.say(after=stranger.id)
    assert new.session == "s1"
    moved = lines(logs, "turn")[2]
    assert (moved["backend"], moved["unreachable"], moved["reseed"]) == (new.name, [old.name], "moved")


def test_a_thread_that_may_not_move_fails_and_goes_on_when_its_backend_is_back(fleet, old, new):
    shop = fleet.use({old: 1, new: 0}, on_lost_session="fail")
    first = shop.say("one")
    old.stop()
    reply = shop.post("two", first.id)
    assert refusal(reply) == LOST and "Try again later" in reply.text and old.url not in reply.text
    shop.say("fresh")
    old.start()
    shop.say("two", first.id)
    assert (old.prompts, old.session, new.prompts) == (["one", "two"], "s1", ["fresh"])


def test_a_thread_without_a_session_has_none_to_lose(fleet, old, new):
    old.names_sessions = new.names_sessions = False
    shop = fleet.use({old: 1, new: 0}, on_lost_session="fail")
    first = shop.say("one")
    old.stop()
    shop.say("two", first.id)
    assert new.history == ["one", "re: one"]


def test_with_all_of_them_down_a_turn_fails_and_nothing_changes(fleet, old, new, logs):
    shop = fleet.use({old: 1, new: 1e-9})
    first = shop.say("one")
    old.stop()
    new.stop()
    keyed = {"after": first.id, "headers": {"idempotency-key": "k"}}
    assert refusal(shop.post("two", **keyed)) == refusal(shop.post("fresh")) == UNREACHABLE
    assert not any("reseed" in line for line in logs)

    new.start()
    shop.say("though it is passed over")
    old.start()
    shop.say("two", **keyed)
    assert (old.prompts, old.session) == (["one", "two"], "s1")


@pytest.mark.parametrize(
    "steps",
    [(RESET,), (text("so far"), RESET), (failure(),), (500,), (502,), (503,), (429,), (401,)],
    ids=["reset", "reset in mid-reply", "error", "500", "502", "503", "429", "401"],
)
@pytest.mark.parametrize("is_new", [True, False])
def test_a_turn_that_got_there_never_moves(fleet, old, new, steps, is_new):
    shop = fleet.use({old: 1, new: 0})
    after = None if is_new else shop.say().id
    old.script(*steps)
    assert shop.post("once", after).status_code in (424, 429)
    shop.say("next", after)
    assert (old.prompts[-2:], new.requests) == (["once", "next"], [])


def test_a_turn_whose_backend_dies_under_it_fails_and_the_next_one_moves(fleet, old, new):
    shop = fleet.use({old: 1, new: 0})
    first = shop.say("one")
    old.hold()
    with shop.running("cut", first.id) as turn:
        old.stop()
        assert turn.finish()["error"]["message"].startswith(
            "The agent's engine failed. Its tools may have run"
        )
    assert new.requests == []
    shop.say("two", first.id)
    assert (new.prompts, new.history) == (["two"], ["one", "re: one"])


def test_a_move_that_fails_leaves_the_thread_where_it_was(fleet, old, new):
    shop = fleet.use({old: 1, new: 0})
    first = shop.say("one")
    old.stop()
    new.script(failure())
    shop.fail("two", first.id)
    old.start()
    shop.say("two", first.id)
    assert (old.prompts, old.session, old.history) == (["one", "two"], "s1", [])


def test_a_turn_that_has_moved_is_cancelled_where_it_runs(fleet, old, new):
    shop = fleet.use({old: 1, new: 0})
    first = shop.say("one")
    old.stop()
    new.script(text("so far"), Hold())
    with shop.running("two", first.id) as turn:
        old.start()
        shop.cancel(turn.id)
    shop.say("three", turn.id)
    assert (old.cancels, new.cancels) == ([], [{"session_id": "s1", "response_id": turn.id}])
    assert (new.prompts, new.history) == (["two", "three"], [])


def test_every_connector_lets_a_turn_move(serve, logs):
    def network(request):
        if request.url.host == "down.test":
            raise httpx.ConnectError("refused")
        return httpx.Response(500)

    listed = [{"url": "http://down.test"}, {"url": "http://up.test", "weight": 0}]
    agents = {engine: {"engine": engine, "backends": listed} for engine in BUILT_IN.keys() - {"mapped"}}
    shop = Shop(serve(agents=agents, transport=httpx.MockTransport(network)).http())
    for name in agents:
        shop.post(model=name)
    turns = wait_until(lambda: len(found := lines(logs, "turn")) == len(agents) and found)
    went = {line["agent"]: (line.get("unreachable"), line["backend"], line["code"]) for line in turns}
    assert went == dict.fromkeys(agents, (["http://down.test"], "http://up.test", "upstream_error"))


def test_a_token_that_cannot_be_had_is_no_backends_fault(serve, logs):
    hosts = []

    def no_token(request):
        hosts.append(request.url.host)
        raise NoCredentials("the issuer is down")

    listed = [{"url": "http://old.test"}, {"url": "http://new.test", "weight": 0}]
    agents = {"a": {"engine": "workflow", "backends": listed}}
    shop = Shop(serve(agents=agents, transport=httpx.MockTransport(no_token)).http())
    assert refusal(shop.post()) == refusal(shop.post()) == UNREACHABLE
    assert (hosts, lines(logs, "backend_unreachable")) == (["old.test"] * 2, [])


@pytest.mark.parametrize("names_sessions", [True, False])
def test_an_approval_waits_for_its_backend(fleet, old, new, names_sessions):
    old.names_sessions = names_sessions
    shop = fleet.use({old: 1, new: 0})
    old.script(pause(), DONE)
    paused = shop.say("refund")
    old.stop()
    assert refusal(shop.post([answer(paused)])) == refusal(shop.post([answer(paused)])) == UNREACHABLE
    old.start()
    shop.say([answer(paused)])
    assert (old.last["resume"]["approve"], new.requests) == (True, [])


@pytest.mark.parametrize("has_left", [False, True])
def test_a_message_moves_a_thread_that_waits_for_an_approval(fleet, old, new, has_left):
    shop = fleet.use({old: 1, new: 0})
    old.script(pause(question="Refund 5?"), DONE)
    paused = shop.say("refund")
    old.stop()
    if has_left:
        assert refusal(fleet.use({new: 1}).post([answer(paused)])) == LOST
    shop.say("go ahead", paused.id)
    assert (new.prompts, new.history) == (["go ahead"], ["refund", "Refund 5?"])
    assert "resume" not in new.last
    assert refusal(shop.post([answer(paused)])) == (400, "invalid_approval")


def test_a_tools_output_moves_in_words(fleet, old, new):
    shop = fleet.use({old: 1, new: 0}, client_tools=True)
    old.script(call(), DONE)
    asking = shop.say("Weather?", tools=TOOLS)
    old.stop()
    shop.say([output(asking.output[-1])], tools=TOOLS)
    assert new.prompts == ['I ran weather with {"city":"Oslo"}. It gave: sunny']
    assert "tool_results" not in new.last


@pytest.mark.parametrize(("listed_before", "listed_after"), [(True, True), (True, False), (False, True)])
def test_a_thread_whose_backend_has_left_the_config_moves(fleet, old, new, logs, listed_before, listed_after):
    first = fleet.use({old: 1} if listed_before else old).say("one")
    new.sessions.add("s1")
    after = {new: 1} if listed_after else new

    assert refusal(fleet.use(after, on_lost_session="fail").post("two", first.id)) == LOST
    fleet.use(after).say("two", first.id)
    assert (new.prompts, new.session, new.history) == (["two"], None, ["one", "re: one"])
    assert wait_until(lambda: lines(logs, "turn")[2:])[0]["reseed"] == "moved"


def test_a_session_that_its_backend_has_lost_is_reseeded_there(fleet, old, new):
    first = fleet.use({old: 1, new: 0}).say("one")
    old.sessions.clear()
    fleet.use({old: 0, new: 1}).say("two", first.id)
    assert (old.history, new.requests) == (["one", "re: one"], [])
