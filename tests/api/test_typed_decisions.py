"""A yes or no that is typed is the decision on a pause, as in a chat UI."""

import json
from pathlib import Path

import pytest

from adapter.engines import Pause
from adapter.engines.yes_or_no import YesOrNo
from tests.support.engine import DONE, pause
from tests.support.shop import Shop, assistant, user

YES = [
    *(
        "yes",
        "Yes.",
        " YES! ",
        "y",
        "ok",
        "Yes, please",
        "yes go ahead",
        "Sure, do it. Thanks!",
        "approve",
        "👍🏽",
    ),
    *(
        "Sí",
        "si, por favor",
        "Oui",
        "d’accord",
        "Ja, bitte",
        "sim",
        "Да",
        "так",
        "evet",
        "نعم",
        "हाँ जी",
        "ｙｅｓ",
    ),
    *("好的。", "はい、お願いします", "네", "ใช่ครับ", "**Yes**", "\ufeffyes\r\n"),
]
ONLY_NO = [
    "no",
    "No.",
    "NO!!",
    "Don't!",
    "don’t",
    "cancel",
    "No thanks",
    "oh no",
    "Nein",
    "não",
    "Нет",
    "いいえ",
    "👎",
]
OPENS_WITH_NO = [
    *(
        "no, wait",
        "No. Send a new lamp.",
        "don't refund it",
        "Please don't send it",
        "cancel the order",
        "no?",
    ),
    *("Wait, how much?", "yes, but not today", "of course not", "Actually no, keep it", "不要退款", "да нет"),
    *("아니요, 괜찮아요", "नहीं चाहिए", "no " + "x" * 1000, "\n" * 1000 + "no more"),
]
NEITHER = [
    *(
        "",
        "please",
        "yes?",
        "yes, but only half",
        "yes if it is broken",
        "I said yes to the other one",
        "maybe",
    ),
    *("Norway", "November", "nobody knows", "non-stick", "notes", "yesterday", "cancellation policy?", "1"),
    *('{"approved": true}', "yes " * 200 + "no"),
]


def reading(message, **words):
    (answer,) = YesOrNo(**words).answers([Pause("p", "refund")], message)
    assert answer.typed and answer.text == message
    return answer.approve, answer.further_words


def test_what_a_message_decides_and_what_of_it_follows():
    expected = (
        dict.fromkeys(YES, (True, ""))
        | dict.fromkeys(ONLY_NO, (False, ""))
        | {message: (False, message) for message in OPENS_WITH_NO}
        | {message: (None, message) for message in NEITHER}
    )
    assert {message: reading(message) for message in expected} == expected


def test_a_decision_is_read_after_the_documents_that_open_webui_puts_before_it():
    recorded = Path(__file__).parents[1] / "chat_uis/recorded/document.chat_completions.jsonl"
    requests = map(json.loads, recorded.read_text().splitlines())
    for request, asked in zip(requests, ("How long?", "Lamps too?", "Thanks"), strict=True):
        documents = request["body"]["messages"][-1]["content"].removesuffix(asked)
        assert [reading(documents + words)[0] for words in ("Yes", "no, wait", asked)] == [True, False, None]
        assert reading(f"No. {documents}yes")[0] is False


def test_an_agents_own_words_win_and_its_no_wins_over_its_yes():
    words = {"yes_words": ["ship it", "cancel it", "red"], "no_words": ["ok", "red"]}
    decisions = [
        reading(each, **words)[0] for each in ("Ship it!", "cancel it", "cancel it later", "ok", "red")
    ]
    assert decisions == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("message", "approve"), [("Yes please", True), ("no, wait", False), ("make it so", True), ("later", None)]
)
def test_the_engine_gets_the_decision_and_the_words(serve, engine, message, approve):
    shop = Shop(serve(agent={"yes_words": ["make it so"]}).http())
    engine.script(pause(), DONE)
    shop.say(message, shop.say().id)
    assert engine.last["resume"] == {"id": "p1", "approve": approve, "text": message}


@pytest.mark.parametrize("who", [{"user": "ann"}, {"safety_identifier": "ann"}])
def test_a_client_that_resends_plain_text_can_approve(adapter, engine, who):
    ask, messages = adapter.openai().chat.completions.create, [user("Refund it.")]
    engine.script(pause(), DONE)
    asked = ask(model="a", messages=messages, **who).choices[0].message.content

    ask(model="a", messages=[*messages, assistant(asked), user("yes")], **who)

    assert engine.last["resume"]["approve"] is True


def test_a_chat_can_approve(shop, engine):
    engine.script(pause(), DONE)
    asked = shop.http.post("/chat/completions", json={"model": "a", "messages": [user("refund")]})
    thread = {"x-thread-id": asked.headers["x-thread-id"]}
    shop.http.post("/chat/completions", json={"model": "a", "messages": [user("yes")]}, headers=thread)
    assert engine.last["resume"]["approve"] is True
