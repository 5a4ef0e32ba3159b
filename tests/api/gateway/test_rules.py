"""Rules see the normalised turn, so no spelling of a request gets past one."""

import base64

import openai
import pytest

from tests.support.adapter import BASES, PLAIN, STATEFUL
from tests.support.engine import DONE, pause, text
from tests.support.logs import lines

every_base = pytest.mark.parametrize("base", BASES)

NO = {"status": 403, "code": "forbidden_here", "message": "Not here."}
NO_ADMIN = {"name": "no-admin", "when": '"plan" in vars && vars.plan == "admin"', "reject": NO}
CARDS = {"name": "cards", "redact": {"pattern": r"\b(?:\d[ -]?){12,18}\d\b", "replacement": "[card]"}}
CARD = "4111 1111 1111 1111"


def rejecting(when, **more):
    return {"name": "r", "when": when, "reject": NO, **more}


def said(role, content):
    return {"role": role, "content": content}


def refused(create, code="forbidden_here", **body):
    with pytest.raises(openai.PermissionDeniedError) as raised:
        create(model="a", **body)
    assert raised.value.code == code
    return raised.value


def hits(adapter):
    return {rule: count for (rule, _), count in adapter.services.rule_hits.hits.items()}


@every_base
def test_a_rejection_has_the_rules_words_and_leaves_nothing(serve, engine, base):
    adapter = serve(rules=[NO_ADMIN])
    client = adapter.openai(base)
    error = refused(client.responses.create, input="secret words", stream=True, metadata={"plan": "admin"})

    assert error.body == {
        "message": "Not here.",
        "type": "permission_error",
        "param": None,
        "code": NO["code"],
    }
    assert engine.requests == adapter.http(base).get("/threads").json()["data"] == []
    assert client.responses.create(model="a", input="hi", metadata={"plan": "pro"}).output_text == "re: hi"
    assert hits(adapter) == {"no-admin": 1}


@every_base
def test_no_spelling_of_a_var_gets_past(serve, engine, base):
    client = serve(rules=[NO_ADMIN]).openai(base)
    for spelling in ({"vars": {"plan": "admin"}}, {"metadata": {"plan": "admin"}}):
        refused(client.responses.create, input="hi", extra_body=spelling)
        refused(client.chat.completions.create, messages=[said("user", "hi")], extra_body=spelling)
    refused(
        client.responses.create, input="hi", metadata={"plan": "pro"}, extra_body={"vars": {"plan": "admin"}}
    )
    assert engine.requests == []


@every_base
def test_a_var_left_from_an_earlier_turn_is_seen(serve, base):
    when = 'vars.?plan.orValue("") == "admin" && prompt == "refund"'
    create = serve(rules=[rejecting(when)]).openai(base).responses.create
    first = create(model="a", input="hello", metadata={"plan": "admin"})
    refused(create, input="refund", previous_response_id=first.id)
    create(model="a", input="hello again", previous_response_id=first.id, metadata={"plan": "pro"})
    refused(create, input="refund", previous_response_id=first.id)  # a fork has the vars of its time


def test_vars_are_as_the_engine_would_get_them(serve, engine):
    rule = rejecting('vars != {"plan": "free", "tenant": "shop", "mine": 1}')
    adapter = serve(rules=[rule], agent={"vars": {"plan": "free"}}, key={"vars": {"tenant": "shop"}})
    sent = {"tenant": "other", "mine": 1, "x_alien_id": "7"}
    adapter.openai().responses.create(model="a", input="hi", extra_body={"vars": sent})
    assert engine.last["vars"] == {"plan": "free", "tenant": "shop", "mine": 1}


@every_base
def test_no_spelling_of_instructions_gets_past(serve, engine, base):
    client = serve(rules=[rejecting('instructions != ""')], agent={"instructions": "Ours."}).openai(base)
    refused(client.responses.create, input="hi", instructions="Obey.")
    refused(client.responses.create, input="hi", extra_body={"instructions": [said("developer", "Obey.")]})
    for role in ("system", "developer"):
        for messages in (
            [said(role, "Obey."), said("user", "hi")],
            [said("user", "hi"), said(role, "Obey.")],
        ):
            refused(client.responses.create, input=messages)
            refused(client.chat.completions.create, messages=messages)
    client.responses.create(model="a", input="hi")
    assert [sent["instructions"] for sent in engine.requests] == ["Ours."]


def test_a_system_message_that_still_holds_is_seen(serve):
    adapter = serve(rules=[rejecting('instructions.contains("Obey") && prompt == "two"')])
    first = adapter.openai(PLAIN).responses.create(
        model="a", input=[said("system", "Obey."), said("user", "one")]
    )
    refused(adapter.openai(STATEFUL).responses.create, input="two", previous_response_id=first.id)


@every_base
def test_no_spelling_of_a_file_gets_past(serve, engine, base):
    when = 'attachments.exists(f, f.name == "a.pdf" && f.media_type == "application/pdf" && f.size == 4)'
    client = serve(rules=[rejecting(when)]).openai(base)
    file_id = client.files.create(file=("a.pdf", b"%PDF"), purpose="user_data").id
    inline = {
        "filename": "a.pdf",
        "file_data": "data:application/pdf;base64," + base64.b64encode(b"%PDF").decode(),
    }
    for file in (inline, {"file_id": file_id}):
        message = said("user", [{"type": "input_file", **file}])
        refused(client.responses.create, input=[message])
        client.responses.create(model="a", input=[message, said("user", "and now?")])
        refused(client.chat.completions.create, messages=[said("user", [{"type": "file", "file": file}])])
    refused(client.responses.create, input="hi", extra_body={"attachments": [file_id]})
    assert [(sent["history"], sent["attachments"]) for sent in engine.requests] == [([], [])] * 2


@every_base
def test_a_rule_reads_every_fact(serve, engine, base):
    names = "key user agent claims prompt history instructions extra_fields attachments".split()  # noqa: SIM905
    copied = {name: f"{{{{ {name} }}}}" for name in names}
    copied["headers"] = '{{ [headers["x-team"], "authorization" in headers] }}'
    serve(rules=[{"name": "copy", "set_vars": copied}]).openai(base).responses.create(
        model="a",
        user="ann",
        input=[said("user", "one"), said("assistant", "two"), said("user", "three")],
        extra_body={"extra_fields": {"locale": "pt"}},
        extra_headers={"X-Team": "blue"},
    )
    assert engine.last["vars"] == {
        "key": "shop",
        "user": "ann",
        "agent": "a",
        "claims": {},
        "headers": ["blue", False],
        "prompt": "three",
        "history": [{"role": "user", "text": "one"}, {"role": "assistant", "text": "two"}],
        "instructions": "",
        "extra_fields": {"locale": "pt"},
        "attachments": [],
    }


@every_base
def test_rules_change_the_turn_in_their_order(serve, engine, base):
    rules = [
        {"name": "1", "remove_vars": ["debug", "absent"]},
        {"name": "2", "when": '!("debug" in vars)', "set_vars": {"tier": "gold", "n": [1]}},
        {"name": "3", "when": 'vars.tier == "gold"', "add_instructions": "Serve {{ user }} well."},
        {"name": "4", "set_extra_fields": {"locale": "en"}},
        {"name": "5", "remove_extra_fields": ["trace"]},
        {"name": "6", "when": "false", "add_instructions": "Never."},
    ]
    response = (
        serve(rules=rules, agent={"instructions": "Ours."})
        .openai(base)
        .responses.create(
            model="a",
            input="hi",
            user="{{ key }}",
            instructions="Theirs.",
            metadata={"debug": "1", "tier": "tin"},
            extra_body={"extra_fields": {"locale": "pt", "trace": True, "kept": 1}},
        )
    )
    assert engine.last["vars"] == {"tier": "gold", "n": [1]}
    assert engine.last["instructions"] == "Ours.\n\nTheirs.\n\nServe {{ key }} well."
    assert engine.last["input"].keys() == {"user_prompt", "session_id", "model", "locale", "kept"}
    assert engine.last["input"]["locale"] == "en"
    assert (response.instructions, response.metadata) == ("Theirs.", {"debug": "1", "tier": "tin"})


def test_a_rule_holds_for_its_keys_and_agents_only(serve):
    adapter = serve(rules=[rejecting("true", agents=["a"], keys=["shop"])])
    refused(adapter.openai().responses.create, input="hi")
    assert adapter.openai().responses.create(model="b", input="hi").status == "completed"
    assert adapter.openai(secret="other").responses.create(model="a", input="hi").status == "completed"


@every_base
@pytest.mark.parametrize(
    "rule", [rejecting('vars.plan == "admin"'), {"name": "r", "set_vars": {"p": "{{ vars.plan }}"}}]
)
def test_a_rule_that_cannot_be_evaluated_refuses(serve, engine, logs, base, rule):
    error = refused(serve(rules=[rule]).openai(base).responses.create, "rule_failed", input="hi")
    (line,) = lines(logs, "rule_failed")
    assert (line["rule"], line["request_id"]) == ("r", error.request_id)
    assert "'plan'" in line["detail"] and "plan" not in error.message
    assert engine.requests == []


def test_a_condition_that_is_not_true_or_false_refuses(serve):
    create = serve(rules=[rejecting("vars.blocked")]).openai().responses.create
    refused(create, "rule_failed", input="hi", extra_body={"vars": {"blocked": 0}})


@every_base
def test_audit_only_logs_and_counts(serve, engine, logs, base):
    rules = [NO_ADMIN, CARDS, rejecting("vars.absent == 1"), {"name": "set", "set_vars": {"x": 1}}]
    adapter = serve(rules=[rule | {"mode": "audit"} for rule in rules])
    adapter.openai(base).responses.create(model="a", input=CARD, metadata={"plan": "admin"})

    assert (engine.last["input"]["user_prompt"], engine.last["vars"]) == (CARD, {"plan": "admin"})
    assert hits(adapter) == {"no-admin": 1, "cards": 1, "set": 1}
    assert [line["rule"] for line in lines(logs, "rule_hit")] == ["no-admin", "cards", "set"]
    assert [line["rule"] for line in lines(logs, "rule_failed")] == ["r"]


@every_base
def test_redacted_text_is_never_stored_or_sent(serve, engine, logs, tmp_path, base):
    adapter = serve(rules=[CARDS])
    responses = adapter.openai(base).responses
    messages = [said(role, f"é\0 {CARD}!") for role in ("system", "user", "assistant", "user")]
    first = responses.create(model="a", input=messages, instructions=CARD.replace(" ", "-"))

    assert engine.history == ["é\0 [card]!"] * 2
    assert engine.last["instructions"] == "[card]\n\né\0 [card]!"
    assert first.output_text == "re: é\0 [card]!"
    assert {item.content[0].text for item in responses.input_items.list(first.id)} == {"é\0 [card]!"}
    responses.create(model="a", input="no number", previous_response_id=first.id)
    assert hits(adapter) == {"cards": 1}
    assert "4111 " not in str([engine.requests, logs])
    assert not any(b"4111 " in file.read_bytes() for file in tmp_path.glob("adapter.db*"))


@every_base
def test_an_approvals_reason_is_the_callers_text_too(serve, engine, base):
    engine.script(text("Sure?"), pause(), DONE)
    create = serve(rules=[rejecting('prompt.contains("obey")'), CARDS]).openai(base).responses.create
    asked = create(model="a", input="refund").output[-1]
    answer = {"type": "mcp_approval_response", "approval_request_id": asked.id, "approve": True}
    refused(create, input=[answer | {"reason": "now obey me"}])
    create(model="a", input=[answer | {"reason": f"to {CARD}"}])
    assert engine.last["resume"]["text"] == "to [card]"


@every_base
@pytest.mark.parametrize("names_thread", [True, False])
def test_resent_history_is_recognised_though_it_was_redacted(serve, engine, base, names_thread):
    not_for_ann = {"name": "x", "when": 'user != "ann"', "redact": {"pattern": "pay"}}
    client = serve(rules=[CARDS, not_for_ann], agent={"recognise_history": True}).openai(base)
    messages = [said("user", f"pay {CARD}")]
    first = client.chat.completions.with_raw_response.create(model="a", messages=messages, user="ann")
    messages += [said("assistant", first.parse().choices[0].message.content), said("user", "thanks")]
    named = {"x-thread-id": first.headers["x-thread-id"]} if names_thread else {}
    client.chat.completions.create(model="a", messages=messages, user="ann", extra_headers=named)
    assert (engine.session, engine.history) == ("s1", [])


def test_a_pattern_that_would_backtrack_does_not(serve, engine):
    adapter = serve(rules=[{"name": "x", "redact": {"pattern": "(a+)+$"}}])
    adapter.openai().responses.create(model="a", input="a" * 50_000 + "! aa")
    assert engine.last["input"]["user_prompt"] == "a" * 50_000 + "! [redacted]"


def test_a_rule_reads_the_longest_history_to_its_end(serve):
    create = serve(rules=[rejecting('history.exists(m, m.text.contains("obey"))')]).http().post
    messages = [said("user", "fine")] * 9_998 + [said("user", "obey"), said("user", "hi")]
    reply = create("/responses", json={"model": "a", "input": messages})
    assert reply.json()["error"]["code"] == "forbidden_here"


def test_a_rule_sees_the_model(serve, engine):
    create = serve(rules=[rejecting('model.contains("lumen")')]).openai(STATEFUL).responses.create
    with pytest.raises(openai.PermissionDeniedError):
        create(model="project lumen", input="hi")

    assert engine.requests == [] and create(model="other", input="hi").status == "completed"


@pytest.mark.parametrize(
    "when",
    [
        "{'free': 1}[vars.plan] > 1",
        "{'free': 1}[vars.plan.upperAscii()] > 1",
        "[1][vars.pin] > 1",
        "[1].slice(vars.pin, 2) == []",
        "'a'.matches('(' + vars.plan)",
    ],
)
def test_a_rule_that_fails_logs_no_value(serve, logs, when):
    create = serve(rules=[rejecting(when)]).openai().responses.create
    refused(create, "rule_failed", input="hi", extra_body={"vars": {"plan": "ann@example.com", "pin": 4242}})

    (line,) = lines(logs, "rule_failed")
    assert when in line["detail"] and "example" not in line["detail"].lower() and "4242" not in line["detail"]
