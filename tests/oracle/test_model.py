"""The scripted model refuses what real ones refuse. If it did not, a spoilt history would pass unseen."""

import httpx
import pytest

from tests.oracle.script import say

pytestmark = pytest.mark.oracle

CALL = {"id": "c1", "type": "function", "function": {"name": "get_order", "arguments": "{}"}}
OPENAI = {
    "user": {"role": "user", "content": "hi"},
    "call": {"role": "assistant", "tool_calls": [CALL]},
    "result": {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
    "empty": {"role": "assistant"},
}
GEMINI = {
    "user": {"role": "user", "parts": [{"text": "hi"}]},
    "call": {"role": "model", "parts": [{"functionCall": {"name": "get_order", "args": {}}}]},
    "result": {"role": "user", "parts": [{"functionResponse": {"name": "get_order", "response": {}}}]},
    "empty": {"role": "model", "parts": []},
}


@pytest.mark.parametrize(
    ("path", "field", "messages"),
    [
        ("/v1/chat/completions", "messages", OPENAI),
        ("/v1beta/models/gemini-2.5-main:generateContent", "contents", GEMINI),
    ],
    ids=["openai", "gemini"],
)
@pytest.mark.parametrize(
    ("history", "status"),
    [
        ("user call result user", 200),
        ("user call user", 400),
        ("user call user result", 400),
        ("user result", 400),
        ("user empty user", 400),
    ],
)
def test_only_a_whole_history_is_answered(model, path, field, messages, history, status):
    script = model.play({"main": say("Hello.")})
    body = {"model": "main", field: [messages[kind] for kind in history.split()]}
    assert httpx.post(model.url + path, json=body, trust_env=False).status_code == status
    assert bool(script.faults) == (status == 400)
