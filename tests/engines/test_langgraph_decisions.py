"""The value with which each kind of answer resumes each kind of interrupt."""

import pytest

from adapter.engines import Answer, Pause
from adapter.engines.yes_or_no import YesOrNo
from tests.engines.replay import only, sent, sse
from tests.engines.test_langgraph import RUN, Server, interrupted, kept

STAYS, ASKS_AGAIN = "no resume", "a resume with no value"
TEXT, FLAG = {"type": "string"}, {"type": "boolean"}
DATES = {"properties": {"start": TEXT, "end": TEXT}, "required": ["start", "end"]}
REVIEW = {
    "$defs": {"Action": {"enum": ["approve", "edit", "reject"]}},
    "properties": {"action": {"$ref": "#/$defs/Action"}, "note": TEXT},
    "required": ["action", "note"],
}
ENDLESS = {
    "$defs": {"Loop": {"anyOf": [{"$ref": "#/$defs/Loop"}]}},
    "anyOf": [{"$ref": "#/$defs/Loop"}, FLAG],
}


def told(reply, token=None, **interrupt):
    """The resume value, and the message that follows. A `reply` that is no text is a decision."""
    server = Server(sse(RUN, interrupted(**interrupt)), *(sse(RUN, kept("m", "Fine.")) for _ in range(2)))
    [pause] = only(server.run(), Pause)
    if token:
        pause = Pause(pause.id, pause.name, token={"interrupt": "i-1", "call_waits": False, **token})
    typed = isinstance(reply, str)
    answers = YesOrNo().answers([pause], reply) if typed else (Answer(pause, reply),)
    server.run(reply if typed else "", session_id="t-1", answers=answers)

    value, message = STAYS, ""
    for body in (sent(server.runs, number) for number in range(1, server.runs.call_count)):
        if body.get("input"):
            message = body["input"]["messages"][-1]["content"]
        else:
            value = body["command"]["resume"]["i-1"] if "command" in body else ASKS_AGAIN
    return (value, message) if message else value


@pytest.mark.parametrize(
    ("schema", "reply", "expected"),
    [
        ({}, "no, wait", (False, "no, wait")),
        (TEXT, False, ""),
        (TEXT, True, "yes"),
        ({"type": ["string", "null"]}, "no", "no"),
        ({"anyOf": [TEXT, FLAG]}, "no", False),
        ({"anyOf": [FLAG, TEXT]}, "shorter", "shorter"),
        ({"enum": ["Red", "Green"]}, "green", "Green"),
        ({"enum": ["Red", "Green"]}, False, STAYS),
        ({"enum": ["Ja", "Nein"]}, False, "Nein"),
        ({"type": "integer"}, "many", (STAYS, "many")),
        (DATES, True, ASKS_AGAIN),
        (DATES, "no, later", (STAYS, "no, later")),
        ({"properties": {"colour": TEXT}}, "green", {"colour": "green"}),
        ({"properties": {"isConfirmed": FLAG, "notify": FLAG}}, "yes", {"isConfirmed": True}),
        ({"properties": {"rejected": FLAG}}, False, STAYS),
        ({"properties": {"notify": FLAG, "wrap": FLAG}}, False, STAYS),
        (REVIEW, True, {"action": "approve", "note": ""}),
        (REVIEW, "too dear", {"action": "reject", "note": "too dear"}),
        (ENDLESS, False, False),
    ],
)
def test_a_schema_gets_what_the_person_said_or_nothing(schema, reply, expected):
    assert told(reply, response_schema=schema) == expected


@pytest.mark.parametrize("value", ["Refund? (y/n)", {"question": "Refund?", "options": ["y", "n"]}])
def test_a_yes_takes_the_word_that_the_interrupt_offers_but_a_no_stays_false(value):
    assert [told(reply, value=value) for reply in ("Sure", True, "n", False)] == ["y", "y", False, False]


@pytest.mark.parametrize("reply", ["no", "green"])
def test_the_setting_gives_an_interrupt_the_words(reply):
    server = Server(sse(RUN, interrupted()), "01-first-turn", text_on_interrupt="resume")
    answers = YesOrNo().answers(only(server.run(), Pause), reply)

    server.run(reply, session_id="t-1", answers=answers)

    assert sent(server.runs)["command"] == {"resume": {"i-1": reply}}


@pytest.mark.parametrize(
    ("kind", "reply", "expected"),
    [
        (None, "no", False),
        ("boolean", "yes", True),
        ("string", "no", "no"),
        ("object", '{"a": 1}', {"a": 1}),
        ("review", "yes", {"decisions": [{"type": "approve"}]}),
        ("review", False, {"decisions": [{"type": "reject"}]}),
    ],
)
def test_a_stored_pause_that_names_only_its_kind_is_answered(kind, reply, expected):
    assert told(reply, {"kind": kind}) == expected


def test_a_tool_that_only_a_person_answers_takes_a_no_as_words():
    asked = {
        "action_requests": [{"name": "ask", "args": {}}],
        "review_configs": [{"action_name": "ask", "allowed_decisions": ["respond"]}],
    }

    assert told("no", value=asked) == {"decisions": [{"type": "respond", "message": "no"}]}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Oslo", {"action": "accept", "content": {"city": "Oslo"}}),
        ("no", {"action": "decline"}),
        (False, {"action": "decline"}),
    ],
)
def test_an_mcp_servers_question_is_answered_under_its_key(reply, expected):
    form = {"type": "object", "properties": {"city": TEXT}, "required": ["city"]}
    request = {"key": "k", "message": "Where?", "mode": "form", "requested_schema": form}

    value = {"type": "mcp_elicitation", "tool_name": "ship", "requests": [request]}
    assert told(reply, value=value) == {"responses": {"k": expected}}
