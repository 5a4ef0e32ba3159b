"""The presets' [check], on replies composed from the engines' sources."""

import json

import httpx
import pytest

from tests.engines.calls import say
from tests.engines.replay import sent, sse

CHAT_TRIGGER = "http://engine.test/webhook/5f0c1c5e-6b1d-4f0e-9a53-2f6a1d0b7c11/chat"
OUTPUTS = {"outputs": [{"outputs": [{"results": {"message": {"text": "Hi"}}}]}]}
FLOWISE = [("token", "Hi"), ("metadata", {"chatMessageId": "m1"}), ("end", "[DONE]")]
REPLIES = {
    "langflow": lambda _: httpx.Response(200, text=json.dumps({"event": "end", "data": {"result": OUTPUTS}})),
    "flowise": lambda _: sse(*({"event": name, "data": data} for name, data in FLOWISE)),
    "n8n": lambda _: httpx.Response(200, json={"output": "Hi"}),
}


class Flow:
    def __init__(self, engine, connect, router):
        self._engine = engine
        settings = {"url": CHAT_TRIGGER} if engine == "n8n" else {}
        self.check = router.post(json__action="loadPreviousSession") if engine == "n8n" else router["check"]
        self._run = router.post().mock(side_effect=REPLIES[engine])
        self._client, self._last = connect(engine=engine, **settings), None

    def stores(self, *messages):
        self.check.respond(json={"data": messages} if self._engine == "n8n" else list(messages))

    def is_sent_history(self):
        self._last = say(self._client, "hello", self._last)
        assert self._last.output_text == "Hi"
        return "<history>" in str(sent(self._run))


@pytest.fixture(params=REPLIES)
def flow(request, connect, router):
    return Flow(request.param, connect, router)


def test_a_session_whose_messages_are_gone_is_reseeded_once(flow):
    flow.stores({"text": "hello"})
    assert [flow.is_sent_history() for _ in range(2)] == [False, False]
    flow.stores()
    assert [flow.is_sent_history() for _ in range(2)] == [True, False]


@pytest.mark.parametrize("status", [200, 401, 403, 404])
def test_a_check_that_never_finds_the_session_is_not_made_again(flow, status):
    flow.stores() if status == 200 else flow.check.respond(status)
    assert [flow.is_sent_history() for _ in range(3)] == [False] * 3
    assert flow.check.call_count == 1


@pytest.mark.parametrize("fault", [httpx.Response(503), httpx.Response(429), httpx.ReadError("cut")])
def test_a_check_that_fails_costs_no_turn_and_is_tried_again(flow, fault):
    def turn_in_which_it_fails():
        flow.check.side_effect = [fault]
        assert not flow.is_sent_history()
        flow.check.side_effect = None

    turn_in_which_it_fails()
    flow.stores({"text": "hello"})
    assert not flow.is_sent_history()
    turn_in_which_it_fails()
    flow.stores()
    assert flow.is_sent_history()


@pytest.mark.parametrize("path", ["orders", "chat", "support/chat"])
def test_a_webhook_of_n8n_is_not_asked_since_that_would_run_its_workflow(connect, router, path):
    run = router.post().mock(side_effect=REPLIES["n8n"])
    client = connect(engine="n8n", url=f"http://engine.test/webhook/{path}")
    say(client, "two", say(client, "one"))
    assert [sent(run, call)["action"] for call in range(run.call_count)] == ["sendMessage"] * 2
