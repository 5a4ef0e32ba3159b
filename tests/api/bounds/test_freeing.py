"""What a turn held is freed as it ends. In a cycle it would outlast its count among the bytes in flight."""

import gc
import uuid

import pytest

from adapter.engines import Link, Turn
from adapter.engines.answer import builder
from adapter.model.request import TurnRequest
from adapter.turns.journal import Journal
from adapter.wire.output import Output
from tests.api.guarding.service import GuardService, redacting, rejecting
from tests.support.engine import DONE, RESET, Hold, failure, text, tool
from tests.support.processes import free_port, wait_until
from tests.support.shop import Shop, refusal, user

KINDS = (Turn, TurnRequest, Journal, Output, Link)
SCRIPTS = {
    "answer": [text("a"), *tool(), text("b"), DONE],
    "failure": [text("a"), failure("no")],
    "cut off": [text("a")],
    "reset": [text("a"), RESET],
    "refusal": [500],
    "crowd": [*[text("a")] * 30, DONE],
}


def held():
    return [type(each) for each in gc.get_objects() if type(each) in KINDS]


@pytest.fixture(autouse=True)
def no_collector(monkeypatch):
    monkeypatch.setattr(builder, "CROWDED_EVENTS", 10)
    gc.collect()
    gc.freeze()  # what earlier tests keep
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def shop(adapter):
    return Shop(adapter.http())


@pytest.mark.parametrize("script", SCRIPTS)
def test_no_turn_waits_for_the_collector(shop, engine, script):
    for stream in (True, False):
        for path, field in (("/responses", "input"), ("/chat/completions", "messages")):
            engine.script(*SCRIPTS[script])
            shop.http.post(path, json={"model": "a", field: [user("hi")], "stream": stream})
    assert len(engine.requests) == 4
    wait_until(lambda: not held(), what="the turns to be freed")


@pytest.mark.parametrize("mode", ["enforce", "audit"])
def test_nor_does_one_under_rules(serve, engine, mode):
    with GuardService() as guard:
        rules = [rejecting(), guard.rule(check="growing"), redacting(["input", "output"])]
        adapter = serve(rules=rules)
        for rule in rules:
            adapter.reload(rules=[rule | {"mode": mode}])
            for script in (*SCRIPTS.values(), [text("A sentence. " * 1000), DONE]):
                engine.script(*script)
                Shop(adapter.http()).post(stream=True)
        guard.reply = 500, b""
        adapter.reload(rules=[guard.rule(on=["output"], check="growing", rule={"mode": mode})])
        Shop(adapter.http()).post("One. Two.", stream=True)
        wait_until(lambda: not held(), what="the turns to be freed")


@pytest.mark.parametrize("size", [1, 200_000])
def test_nor_does_a_refused_one(shop, size):
    unknown = {"type": "mcp_approval_response", "approval_request_id": "mcpr_0", "approve": True}
    assert refusal(shop.post([user("x" * size), unknown])) == (400, "invalid_approval")
    assert refusal(shop.post("x" * size, str(uuid.uuid4()))) == (404, "response_not_found")
    wait_until(lambda: not held(), what="the requests to be freed")


def test_nor_does_one_that_found_no_engine(serve):
    nowhere = Shop(serve(agent={"url": f"http://127.0.0.1:{free_port()}/run"}).http())
    assert refusal(nowhere.post()) == (502, "upstream_unreachable")
    wait_until(lambda: not held(), what="the turn to be freed")


def test_nor_does_a_cancelled_one(shop, engine):
    engine.script(text("a"), Hold(), DONE)
    with shop.http.stream("POST", "/responses", json={"model": "a", "input": "hi", "stream": True}) as reply:
        wait_until(lambda: engine.requests)
        assert Turn in held()
        shop.http.post(f"/responses/{reply.headers['x-response-id']}/cancel").raise_for_status()
    wait_until(lambda: not held(), what="the turn to be freed")
