"""For any texts, cuts, rewrites and cancels: no part of a match is sent or stored, and streams agree."""

import json
import random
import re

import pytest

from adapter.engines import (
    Break,
    Citation,
    Done,
    Failure,
    Progress,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    WholeText,
)
from tests.api.guarding.service import SHOW_ALL
from tests.api.rejoining.lasting import HANGS, deltas
from tests.support.stored import values_in

TURNS = 40
# Prose has no digit, no @ and no q, and each secret has one of them in any three characters but its domain.
SECRETS = ["4111 1111 1111 1111", "5555555555554444", "DE89 3704 0044 0532 0130 00", "+44 20 7946 0958"]
SECRETS += ["qaq.qeq@qq.qa", "qbq-qq-qcq"]
PROSE = ["the", "lamp", "is", "yours,", "été", "🫐", "ランプ。", "(soon)", "and.", '"so"', "a\nb", "to:"]
TRACE = re.compile(r"[0-9@q]")
RULE = {
    "name": "all",
    "on": ["output"],
    "redact": {"detect": ["card", "iban", "email", "phone"], "pattern": "q.q-q+-q.q", "replacement": "[x]"},
}
LIVE = {"answer": "live"}
WORDS = ("text", "delta", "arguments", "output", "title", "refusal", "message")


def sentence(chance):
    words = [chance.choice(PROSE) for _ in range(chance.randint(1, 12))]
    for at in range(len(words), -1, -3):
        if chance.random() < 0.4:
            words.insert(at, chance.choice(SECRETS))
    return " ".join(words)


def pieces(chance, text):
    at = 0
    while at < len(text):
        yield text[at : (at := at + chance.choice([1, 1, 2, 3, 5, 8, 40]))]


def message(chance, name):
    """Its events. It comes in deltas, or as ever longer snapshots, and may then be rewritten or withdrawn."""
    text, so_far, how = sentence(chance), "", chance.choice(["deltas", "deltas", "unnamed", "snapshots"])
    name = "" if how == "unnamed" else name
    for piece in pieces(chance, text):
        so_far += piece
        yield WholeText(name, so_far) if how == "snapshots" else Text(piece, name)
        if chance.random() < 0.05:
            yield chance.choice([Progress(sentence(chance)), Usage(1, 1), Reasoning("hm ")])
        if name and chance.random() < 0.01:
            yield WholeText(name, chance.choice(["", sentence(chance)]))
            return
    for word in list(re.finditer("lamp|" + "|".join(map(re.escape, SECRETS)), text))[:2]:
        yield Citation(f"https://example.com/{name}{'s' * word.start()}", word[0], *word.span(), name)
    if name:
        yield WholeText(
            name, chance.choice([None, None, text, f"{text} and {sentence(chance)}", sentence(chance)])
        )
    else:
        yield Break()


def script(chance):
    events = []
    for name in "abc"[: chance.randint(1, 3)]:
        if chance.random() < 0.3:
            events += map(Reasoning, pieces(chance, f"{sentence(chance)} so "))
        events += message(chance, name)
        if chance.random() < 0.4:
            arguments = json.dumps({"to": f"\n{sentence(chance)}"})
            events += ToolCall(name, "send", arguments), ToolResult(name, sentence(chance))
    return events


def words_in(value, name=""):
    if isinstance(value, dict):
        return [text for key, inner in value.items() for text in words_in(inner, key)]
    if isinstance(value, list):
        return [text for inner in value for text in words_in(inner, name)]
    if name == "arguments" or (name == "delta" and str(value).startswith('{"to"')):
        return words_in(list(json.loads(value or "{}").values()), "text")
    return [value] if isinstance(value, str) and name in WORDS else []


def stored_words(store_url):
    """Those of every journal and message. A journal's deltas are its bare strings."""
    found = []
    for table, value in values_in(store_url):
        if table in ("responses", "journal_chunks") and value.startswith((b"[", b"{")):
            found += words_in(json.loads(value), "delta")
    return found


def assert_no_trace(texts):
    assert not [text for text in texts if TRACE.search(text) and not text.startswith("The agent")]


def answer_of(response):
    return "".join(item["content"][0]["text"] for item in response["output"] if item["type"] == "message")


def cited(response):
    parts = [item["content"][0] for item in response["output"] if item["type"] == "message"]
    return [
        (mark["url"], part["text"][mark["start_index"] : mark["end_index"]])
        for part in parts
        for mark in part["annotations"]
    ]


def redacted(text):
    return re.sub("|".join(map(re.escape, SECRETS)), "[x]", text)


# Under `auto` one rewrite would have all later text held.
@pytest.mark.parametrize(
    "agent", [LIVE, LIVE | SHOW_ALL, {"answer": "final"}], ids=["live", "all shown", "final"]
)
def test_nothing_of_a_match_is_sent_or_stored_and_a_stream_gives_the_same(lasting, store_url, agent):
    shop = lasting.start([Done()], rules=[RULE], agent=agent)
    runs, streams_compared = [], 0
    for seed in range(TURNS):
        chance = random.Random(seed)
        events = script(chance)
        lasting.scripts = [[*events, Done()]]
        whole, sent = shop.say().body, shop.events()
        runs.append((events, whole))
        assert_no_trace(words_in([whole, sent]))
        if (last := sent[-1]["response"])["status"] == "completed":
            assert deltas(sent) == answer_of(last) == answer_of(whole), seed
            streams_compared += 1
        else:
            assert "took back text" in last["error"]["message"]

        begun = events[: chance.randint(1, len(events))]
        lasting.scripts = [[*begun, Failure(f"at {chance.choice(SECRETS)}")]]
        assert_no_trace(words_in(shop.events()))
        if not any(isinstance(event, WholeText) and event.text is not None for event in begun):
            lasting.scripts = [[*begun, HANGS]]
            response_id, rest = lasting.stream()
            in_mid_turn, cancelled = shop.read(response_id).body, shop.cancel(response_id).json()
            assert_no_trace(words_in([in_mid_turn, cancelled, list(rest), shop.replay(response_id)]))

    assert streams_compared > TURNS / 3
    stored = stored_words(store_url)
    assert len(stored) > 5 * TURNS
    assert_no_trace(stored)
    assert not [value for _, value in values_in(store_url) if any(it.encode() in value for it in SECRETS)]

    if "show" in agent:  # reasoning in the midst of a match parts the message elsewhere than with no rule
        return
    lasting.adapter.reload(rules=[])
    for events, whole in runs:
        lasting.scripts = [[*events, Done()]]
        unruled = shop.say().body
        assert answer_of(whole) == redacted(answer_of(unruled))
        assert cited(whole) == [(url, redacted(text)) for url, text in cited(unruled)]
