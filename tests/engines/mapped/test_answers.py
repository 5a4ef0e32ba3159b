"""A mapped engine's answer: text that changes, outcomes, noise, and several pauses at once."""

import tomllib

import httpx
import pytest

from adapter.engines import ConfigError, Done, EngineError, Failure, Reasoning, Usage
from adapter.engines.errors import AnswerRewritten
from tests.engines.calls import answer, approval_requests, say
from tests.engines.replay import Connector, only, sent, sse

MAPPING = """
request.body = { q = "{{ prompt }}", one = "{{ answer }}", all = "{{ answers }}" }
rules = [
  { when = "has(event.delta)", text = "event.delta" },
  { when = "has(event.draft)", text = "event.draft", tentative = true },
  { when = "has(event.snapshot)", text_so_far = "event.snapshot" },
  { when = "has(event.guess)", text_so_far = "event.guess", tentative = true },
  { when = "has(event.thought)", reasoning_so_far = "event.thought" },
  { when = "has(event.instead)", replace_text = "event.instead" },
  { when = "has(event.result)", result = "event.result" },
  { when = "has(event.gap)", break = true },
  { when = "has(event.tool)", tool = { id = "event.tool", name = "'find'", output = "'found'" } },
  { usage = { input_tokens = "event.given", cached_tokens = "event.cached", reasoning_tokens = "event.thinking" } },
  { finish_reason = "event.reason" },
  { each = "event.confirm", pause = { id = "item", name = "'refund'" } },
  { when = "has(event.ask)", pause = { id = "event.ask", name = "'ask'" } },
  { when = "has(event.confirm)", error = "'a rule after a pause'" },
  { when = "event == 'end'", done = true },
]
"""  # noqa: E501
GAP, TOOL = {"gap": 1}, {"tool": "t"}


def engine(*events, mapping=MAPPING, **settings):
    connector = Connector("mapped", mapping=tomllib.loads(mapping), **settings)
    connector.routes.route().mock(side_effect=lambda _: sse(*events, "end"))
    return connector


def answer_of(connector, **options):
    assert connector.run(**options)[-1] == Done()
    return connector.answer


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([{"delta": "It is"}, {"result": "It is 5."}], "It is 5."),
        ([{"delta": "It is 5. "}, {"result": "It is 5."}, {"result": ""}], "It is 5. "),
        ([{"delta": "Looking."}, TOOL, {"delta": "It is"}, {"result": "It is 5."}], "Looking.\n\nIt is 5."),
        ([{"delta": "Looking."}, TOOL, {"result": "5"}, {"result": "5"}], "Looking.\n\n5"),
        ([{"delta": "One."}, GAP, {"delta": "Two."}, {"result": "One. Two."}], "One.\n\nTwo."),
        ([{"snapshot": "One."}, TOOL, {"snapshot": "One.Two."}], "One.\n\nTwo."),
        ([{"draft": "BILLING"}, TOOL, {"result": "Sent on."}], "Sent on."),
        ([{"draft": "Stands."}], "Stands."),
        ([{"delta": "One."}, GAP, {"guess": "Tree"}, {"guess": "Two."}], "One.\n\nTwo."),
        ([{"delta": "It is"}, {"instead": ""}, {"delta": "It "}, {"delta": "is 5."}], "It is 5."),
    ],
)
def test_text_that_is_extended_or_was_held_streams(events, expected):
    assert answer_of(engine(*events)) == expected


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([{"delta": "Secret."}, {"result": "No."}], "No."),
        ([{"delta": "Secret. No."}, GAP, {"result": "No."}], "No."),
        ([{"snapshot": "Secret."}, {"snapshot": "No"}, {"snapshot": "No."}], "No."),
        ([{"delta": "One."}, GAP, {"snapshot": "Secret."}, {"snapshot": "No."}], "One.\n\nNo."),
        ([{"delta": "Secret."}, TOOL, {"delta": "No"}, {"instead": "No."}], "No."),
        ([{"delta": "Secret."}, {"instead": ""}, {"delta": "No."}], "No."),
    ],
)
def test_replaced_text_is_gone_and_fails_only_a_stream_that_has_had_it(events, expected):
    assert answer_of(engine(*events), streamed=False) == expected
    assert answer_of(engine(*events, answer="final")) == expected
    with pytest.raises(AnswerRewritten):
        engine(*events).run()


def test_tentative_text_is_not_kept_by_a_turn_that_fails():
    connector = engine({"draft": "Secret."}, {"reason": "error"})
    assert isinstance(connector.run()[-1], Failure) and connector.answer == ""


def test_a_rule_with_no_text_cannot_be_tentative():
    with pytest.raises(ConfigError, match="`tentative` is said of text"):
        engine(mapping=MAPPING.replace("break = true", "break = true, tentative = true"))


def test_reasoning_that_changes_is_a_new_paragraph():
    events = engine(*({"thought": text} for text in ("Search", "Searching", "Read", "Reading"))).run()
    assert "".join(each.delta for each in only(events, Reasoning)) == "Searching\n\nReading"


@pytest.mark.parametrize(
    ("reasons", "expected"),
    [
        (["length", None], "max_output_tokens"),
        (["SAFETY"], "content_filter"),
        (["length", "stop"], None),
        (["unheard_of"], None),
    ],
)
def test_the_last_finish_reason_says_how_the_turn_ended(reasons, expected):
    assert engine({"delta": "a"}, *({"reason": reason} for reason in reasons)).run()[-1] == Done(expected)


def test_usage_has_cached_and_reasoning_tokens():
    events = engine({"given": 9, "cached": 4}, {"given": 9, "cached": 6, "thinking": 2}).run()
    assert sum(only(events, Usage), Usage()) == Usage(9, 0, 6, 2)


TAKES_EVERY_EVENT = """
request.body.q = "{{ prompt }}"
rules = [{ text = "event.v" }]
at_close = [{ done = true }]
"""


@pytest.mark.parametrize("noise", ["ping", None, {}, ("ping", {"v": "!"}), ("heartbeat", "still here")])
def test_noise_is_not_for_a_rule_that_takes_every_event(noise):
    connector = Connector("mapped", mapping=tomllib.loads(TAKES_EVERY_EVENT))
    connector.routes.route().mock(sse({"v": "a"}, noise, {"v": "b"}))
    assert answer_of(connector) == "ab"


@pytest.mark.parametrize("reply", [sse({"v": "a"}, ("error", {"v": "boom"})), httpx.Response(200, json={})])
def test_an_error_or_an_empty_reply_is_no_answer(reply):
    connector = Connector("mapped", mapping=tomllib.loads(TAKES_EVERY_EVENT))
    connector.routes.route().mock(reply)
    with pytest.raises(EngineError):
        connector.run()
    assert "boom" not in connector.answer


def test_each_pause_of_an_event_is_asked_and_answered_on_its_own(connect, router):
    route = router.post("/api").mock(side_effect=[sse({"confirm": ["1", "2", "2"], "ask": "3"}), sse("end")])
    client = connect(MAPPING)
    paused = say(client, "refund 1 2")
    given = answer(paused, True)
    given[1]["approve"] = False

    say(client, given, paused)

    assert [request.name for request in approval_requests(paused)] == ["refund", "refund", "ask"]
    assert [(each["id"], each["approve"]) for each in sent(route)["all"]] == [
        ("1", True),
        ("2", False),
        ("3", True),
    ]
    assert sent(route)["one"] == sent(route)["all"][1]


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("""event.type in ['a', "b"]""", "ab"),
        ("event.type in ['a', 'b'] && event.type != 'a'", "b"),
        ("event.type in ['a'] && false || event.type == 'c'", "c"),
        ("event.type in ['a'] + ['c']", "ac"),
        ("event.type in ['a'] == false", "bcz"),
    ],
)
def test_a_rule_for_several_types_gets_each_of_them(when, expected):
    rules = [{"when": when, "text": "event.type"}, {"when": "event.type == 'z'", "done": True}]
    connector = Connector("mapped", mapping={"request": {"body": "{{ prompt }}"}, "rules": rules})
    connector.routes.route().mock(sse(*({"type": kind} for kind in "abcz")))
    assert answer_of(connector) == expected
