"""Usage, search and threads."""

import datetime
import time

from tests.support.adapter import AGENT
from tests.support.engine import DONE, failure, text
from tests.support.shop import Shop, assistant, refusal, user


def found(shop, words, **query):
    return [message["text"] for message in shop.get("/search", q=words, **query).json()["data"]]


def test_usage_is_what_engines_reported_by_day(adapter, shop, engine, monkeypatch):
    noon = datetime.datetime(2040, 2, 28, 12, tzinfo=datetime.UTC).timestamp()
    monkeypatch.setattr(time, "time", lambda: noon)
    shop.say()
    shop.say(model="b")
    monkeypatch.setattr(time, "time", lambda: noon + 24 * 3600)
    engine.script(text("no usage"), DONE)
    shop.say()
    counts = {"input_tokens": 6, "output_tokens": 4, "total_tokens": 10}
    assert shop.get("/usage").json() == {
        "object": "usage",
        "responses": 3,
        **counts,
        "data": [
            {"date": "2040-02-28", "responses": 2, **counts},
            {"date": "2040-02-29", "responses": 1, **dict.fromkeys(counts, 0)},
        ],
    }
    assert shop.get("/usage", to="2040-02-28").json()["responses"] == 2
    assert shop.get("/usage", **{"from": "2040-02-29"}).json()["responses"] == 1
    assert Shop(adapter.http(AGENT, agent="b")).get("/usage").json()["total_tokens"] == 5
    for query in ({"to": "28/02/2040"}, {"from": "2040-03-01", "to": "2040-02-01"}):
        assert refusal(shop.get("/usage", **query)) == (400, "invalid_value")


def test_search_finds_messages_with_all_the_words(shop, engine):
    engine.script(text("Your café lamp ships today."), DONE)
    said = shop.say([assistant("请问灯在哪里"), user("Where is my LAMP, or is it lost?")])
    assert shop.get("/search", q="Cafe lamp").json()["data"] == [
        {
            "id": said.output[0]["id"],
            "object": "message",
            "role": "assistant",
            "text": "Your café lamp ships today.",
            "response_id": said.id,
            "thread_id": said.thread,
        }
    ]
    assert len(found(shop, "lamp")) == 2
    assert found(shop, "灯") == ["请问灯在哪里"]
    assert found(shop, "lamp kettle") == found(shop, "lam") == []
    assert refusal(shop.get("/search")) == (400, "missing_required_parameter")


def test_a_search_is_text_and_never_syntax(shop, engine):
    engine.script(DONE)
    shop.say("lamp or lantern")
    for words in ('"lamp', "lamp*", "lamp OR lantern", "(lamp) & !lantern", "lamp:", "lamp'; --", "lamp\0"):
        assert found(shop, words) == ["lamp or lantern"]
    for words in ("lamp OR kettle", "NOT kettle", "*", "%", "§", "¶"):
        assert found(shop, words) == []


def test_a_failed_turn_is_not_found(shop, engine):
    engine.script(text("lamp"), failure())
    shop.fail("lamp")
    assert found(shop, "lamp") == []


def test_search_is_paged_newest_first(shop):
    shop.say([user(f"lamp {n}") for n in range(3)] + [user("end")])
    page = shop.get("/search", q="lamp", limit=2).json()
    assert ([message["text"] for message in page["data"]], page["has_more"]) == (["lamp 2", "lamp 1"], True)
    assert found(shop, "lamp", after=page["last_id"]) == ["lamp 0"]


def test_threads_are_listed_by_their_last_use(adapter, shop, engine):
    one, two, three = shop.say("one" * 100), shop.say("two", model="b"), shop.say("three")
    engine.hold()
    with shop.running(after=one.id) as turn:
        page = shop.get("/threads", limit=2).json()
    assert ([thread["id"] for thread in page["data"]], page["has_more"]) == ([one.thread, three.thread], True)
    newest = page["data"][0]
    assert (newest["latest_response_id"], newest["running_response_id"]) == (one.id, turn.id)
    assert newest["preview"] == "one" * 40 and newest["updated_at"] >= one.body["created_at"]
    rest = shop.get("/threads", after=page["last_id"]).json()
    assert ([thread["id"] for thread in rest["data"]], rest["has_more"]) == ([two.thread], False)
    assert Shop(adapter.http(AGENT, agent="b")).get("/threads").json() == rest
