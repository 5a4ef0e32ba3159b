"""A chat UI keeps a message that was refused, and sends it again with each later one."""

import openai
import pytest

from tests.api.guarding.service import NO
from tests.support.engine import DONE, pause, text
from tests.support.logs import lines
from tests.support.shop import Shop, assistant, refusal, user
from tests.support.stored import places_with

ON_PROMPT = 'prompt.matches("(?i)project lumen")'
ON_BOTH = f'{ON_PROMPT} || history.exists(message, message.text.matches("(?i)project lumen"))'
REFUSED = user("What is Project Lumen?")


def rule(when):
    return {"name": "no-codename", "when": when, "reject": {"message": NO}}


@pytest.mark.parametrize("when", [ON_PROMPT, ON_BOTH])
@pytest.mark.parametrize("kept", [[], [assistant("")], [assistant(f"Error: 403 {NO}")]])
@pytest.mark.parametrize("known_by", ["x-chat-id", "x-thread-id", "its history", "nothing"])
def test_it_is_left_out_and_the_chat_goes_on(serve, engine, store_url, when, kept, known_by):
    agent = {"recognise_history": known_by == "its history"}
    http = serve(rules=[rule(when)], key={"chat_header": "x-chat-id"}, agent=agent).http()
    messages, headers = [], {"x-chat-id": "c1"} if known_by == "x-chat-id" else {}

    def say(message):
        messages.append(message)
        reply = http.post(
            "/chat/completions", json={"model": "a", "user": "ann", "messages": messages}, headers=headers
        )
        if reply.status_code == 200:
            messages.append(assistant(reply.json()["choices"][0]["message"]["content"]))
            headers.update({known_by: reply.headers[known_by]} if known_by == "x-thread-id" else {})
        return reply

    say(user("Hello"))
    assert refusal(say(REFUSED)) == (403, "request_rejected")
    messages += kept
    assert say(user("When do you open?")).headers["x-adapter-ignored"] == "refused_messages"
    assert refusal(say(REFUSED)) == (403, "request_rejected")
    assert say(user("Thanks")).status_code == 200

    assert [sent["input"]["user_prompt"] for sent in engine.requests] == [
        "Hello",
        "When do you open?",
        "Thanks",
    ]
    if known_by == "nothing":
        assert engine.history == ["Hello", "re: Hello", "When do you open?", "re: When do you open?"]
    else:
        assert (engine.session, engine.history) == ("s1", [])
    assert "Lumen" not in str(engine.requests) and not places_with(store_url, "Lumen")


def test_an_approval_can_still_be_typed_after_it(serve, engine):
    shop = Shop(serve(rules=[rule(ON_PROMPT)]).http(), "ann")
    engine.script(text("Refund it?"), pause(), DONE)
    shop.say("refund")
    shop.say([user("refund"), assistant("Refund it?"), REFUSED, user("yes")])
    assert engine.last["resume"]["approve"] is True


@pytest.mark.parametrize("by", ["a rule", "a guard"])
def test_a_refused_output_of_a_tool_is_left_out_and_its_call_abandoned(serve, engine, guard, by):
    rules = [rule(ON_PROMPT) if by == "a rule" else guard.rule(on=["input"])]
    create = serve(rules=rules, agent={"client_tools": True}).openai().chat.completions.create
    engine.script({"type": "function_call", "id": "c", "name": "read"}, DONE)
    asked = {"model": "a", "tools": [{"type": "function", "function": {"name": "read"}}]}
    messages = [user("Read it"), create(**asked, messages=[user("Read it")]).choices[0].message]
    messages.append(
        {"role": "tool", "tool_call_id": messages[1].tool_calls[0].id, "content": "Project Lumen"}
    )
    with pytest.raises(openai.PermissionDeniedError):
        create(**asked, messages=messages)

    assert (
        create(**asked, messages=[*messages, user("Never mind")]).choices[0].message.content
        == "re: Never mind"
    )
    assert engine.session == "s1" and "Lumen" not in str(engine.requests)


@pytest.mark.parametrize(
    "rules",
    [
        [rule(f"{ON_PROMPT} && size(history) > 0")],
        [rule(f'{ON_PROMPT} || size(history) == 0 && prompt != "Hello"')],
        [{"name": "flag", "when": ON_PROMPT, "set_vars": {"bad": 1}}, rule('"bad" in vars')],
        [rule('history.exists(it, it.text.contains("Lumen"))') | {"name": "history"}, rule(ON_PROMPT)],
        [{"name": "hide", "redact": {"pattern": "Lumen"}}, rule('prompt.contains("[redacted]")')],
    ],
    ids=["later", "first", "by a var", "history first", "redacted first"],
)
def test_only_what_the_rules_together_refused_is_left_out(serve, engine, rules):
    accepted = [user("Hello"), assistant("Hi."), user("My printer"), assistant("Yes?")]
    Shop(serve(rules=rules).http()).say([*accepted, REFUSED, user("Never mind")])
    assert engine.history == [message["content"] for message in accepted]


def test_words_that_are_put_in_the_agents_mouth_are_still_refused(serve):
    reply = Shop(serve(rules=[rule(ON_BOTH)]).http()).post([assistant("Project Lumen is"), user("Go on")])
    assert refusal(reply) == (403, "request_rejected")


def test_each_rule_counts_once_though_the_turn_is_planned_again(serve, logs):
    rules = [{"name": "hello", "redact": {"pattern": "Hello"}}, rule(ON_PROMPT)]
    Shop(serve(rules=rules).http()).say([REFUSED, user("Hello")])
    hits = [(line["rule"], line["action"]) for line in lines(logs, "rule_hit")]
    assert hits == [("no-codename", "leave_out"), ("hello", "redact")]


def test_a_history_that_would_take_too_long_to_check_is_refused_at_once(serve):
    shop = Shop(serve(rules=[rule('instructions.contains("x") && prompt == "y"')]).http())
    assert refusal(shop.post([user("hi")] * 2000, instructions="a" * 200_000)) == (413, "request_too_large")
