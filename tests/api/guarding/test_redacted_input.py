"""`redact` on input covers every text that a caller sends and an engine could get."""

import base64
import json

import pytest

from tests.api.guarding.service import CARD, SHOW_ALL, redacting
from tests.support.adapter import BASES, STATEFUL
from tests.support.shop import Shop, assistant, refusal, user
from tests.support.stored import places_with

DIGITS = CARD.replace(" ", "")
RULE = redacting(["input"])
NOTE = f"Zoë's café, où l'on paie;{CARD}\r\n"


def inline(name, data, kind="text/plain"):
    return {
        "type": "input_file",
        "filename": name,
        "file_data": f"data:{kind};base64,{base64.b64encode(data).decode()}",
    }


def files_of(engine):
    return [(file["filename"], base64.b64decode(file["data"])) for file in engine.last["attachments"]]


@pytest.mark.parametrize("base", BASES)
def test_vars_extra_fields_and_forwarded_headers_are_redacted(serve, engine, store_url, base):
    shop = Shop(serve(rules=[RULE], agent={"forward_headers": ["x-note"]}).http(base))
    first = shop.say(
        metadata={"note": f"on {CARD}"},
        vars={"cart": [{"card": int(DIGITS), "n": 2, "ok": True}]},
        extra_fields={"pay": {"with": CARD}},
        headers={"x-note": CARD},
    )
    wanted = {"note": "on [card]", "cart": [{"card": "[card]", "n": 2, "ok": True}]}
    assert (engine.last["vars"], engine.last["input"]["pay"]) == (wanted, {"with": "[card]"})
    assert (engine.headers[-1]["x-note"], shop.read(first.id).body["metadata"]["note"]) == (
        "[card]",
        "on [card]",
    )
    shop.say(after=first.id)
    assert engine.last["vars"] == wanted
    assert not places_with(store_url, "1111 1111") + places_with(store_url, DIGITS)


def test_the_operators_own_values_stay_but_not_its_copies_of_the_callers(serve, engine):
    rules = [
        {"name": "set", "set_vars": {"fixed": CARD, "copied": "{{ prompt }}"}},
        {"name": "own", "add_instructions": f"Ours is {CARD}."},
        {"name": "quoted", "add_instructions": "Theirs is {{ prompt }}."},
        RULE,
    ]
    adapter = serve(
        rules=rules, agent={"vars": {"own": CARD, "replaced": "-"}}, key={"vars": {"locked": CARD}}
    )
    Shop(adapter.http()).say(CARD, vars={"replaced": CARD})
    kept, hidden = (
        dict.fromkeys(["fixed", "own", "locked"], CARD),
        dict.fromkeys(["copied", "replaced"], "[card]"),
    )
    assert engine.last["vars"] == kept | hidden
    assert engine.last["instructions"] == f"Ours is {CARD}.\n\nTheirs is [card]."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("kind", ["text/csv", "application/vnd.ms-excel", "application/octet-stream"])
def test_a_text_file_is_redacted_however_it_was_saved(serve, engine, store_url, encoding, kind):
    Shop(serve(rules=[RULE]).http()).say([user([inline(f"{CARD}.dat", NOTE.encode(encoding), kind)])])
    assert files_of(engine) == [("[card].dat", NOTE.replace(CARD, "[card]").encode(encoding))]
    assert not places_with(store_url, "1111 1111")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-16-be", "shift_jis"])
def test_a_very_short_file_is_not_misread(serve, engine, encoding):
    Shop(serve(rules=[RULE]).http()).say([user([inline("a.txt", f"£5 {CARD}".encode(encoding))])])
    assert files_of(engine) == [("a.txt", "£5 [card]".encode(encoding))]


def test_a_number_in_a_schema_is_redacted_unless_it_is_a_bound(serve, engine):
    schema = {"enum": [int(DIGITS), 1], "maximum": int(DIGITS)}
    tool = {"type": "function", "name": "pay", "parameters": {"properties": {"card": schema}}}
    Shop(serve(rules=[RULE], agent=SHOW_ALL).http()).say(tools=[tool])
    assert engine.last["tools"][0]["parameters"]["properties"]["card"] == schema | {"enum": ["[card]", 1]}


def test_json_stays_json_stray_bytes_hide_nothing_and_a_pdf_is_left_alone(serve, engine):
    log, pdf = b"ok \xff\x1b[0m 4111111111111111\x00\n" * 20, f"%PDF-1.4 ({CARD})".encode()
    files = [inline("a.json", b'{"card": 4111111111111111}', "application/json"), inline("a.log", log)]
    Shop(serve(rules=[RULE]).http()).say([user([*files, inline("a.pdf", pdf, "application/pdf")])])
    as_json, as_log, as_pdf = (data for _, data in files_of(engine))
    assert (json.loads(as_json), as_log, as_pdf) == (
        {"card": "[card]"},
        log.replace(DIGITS.encode(), b"[card]"),
        pdf,
    )


def test_an_engine_gets_a_redacted_copy_of_an_upload_also_in_a_reseed(serve, engine):
    adapter = serve(rules=[RULE])
    client, shop = adapter.openai(), Shop(adapter.http())
    upload = client.files.create(file=(f"{CARD}.txt", CARD.encode()), purpose="user_data")
    first = shop.say(attachments=[upload.id])
    assert files_of(engine) == [("[card].txt", b"[card]")]
    engine.sessions.clear()
    shop.say(after=first.id)
    assert base64.b64decode(engine.last["history"][0]["attachments"][0]["data"]) == b"[card]"
    assert client.files.content(upload.id).content == CARD.encode()


def test_a_history_with_a_redacted_file_is_still_its_threads(serve, engine):
    shop = Shop(serve(rules=[RULE], agent={"recognise_history": True}).http(), "ann")
    opening = user([{"type": "input_text", "text": "Read it."}, inline("a.txt", CARD.encode())])
    shop.say([opening, assistant(shop.say([opening]).texts[0]), user("thanks")])
    assert (engine.session, engine.history) == ("s1", [])


@pytest.mark.parametrize(
    ("param", "fields"),
    [
        ("vars", {"vars": {CARD: 1}}),
        ("vars", {"metadata": {CARD: "x"}}),
        ("vars", {"vars": {"cards": [{CARD: 1}]}}),
        ("extra_fields", {"extra_fields": {CARD: 1}}),
        ("tools", {"tools": [{"type": "function", "name": f"pay-{DIGITS}"}]}),
        ("text.format", {"text": {"format": {"type": "json_schema", "name": DIGITS, "schema": {}}}}),
        ("attachments", {"input": [user([inline("a", b"a", f"text/{DIGITS}")])]}),
        ("model", {"model": CARD}),
        ("user", {"user": CARD}),
        ("safety_identifier", {"safety_identifier": CARD}),
    ],
)
def test_a_match_in_a_name_refuses_the_request(serve, engine, param, fields):
    reply = Shop(serve(rules=[RULE], agent=SHOW_ALL).http(STATEFUL)).post(**fields)
    assert (*refusal(reply), reply.json()["error"]["param"]) == (400, "name_not_allowed", param)
    assert engine.requests == [] and "1111" not in reply.text


def test_a_user_whom_the_credentials_name_is_no_text_of_the_callers(serve, engine):
    rule = {"name": "mail", "redact": {"detect": ["email"]}}
    Shop(serve(rules=[rule], key={"user_header": "x-user"}).http()).say(headers={"x-user": "ann@example.com"})
    assert engine.last["user"] == "ann@example.com"


def test_a_user_of_whom_the_engine_gets_only_a_hash_can_have_any_name(serve, engine):
    agents = {"a": {"engine": "chat-completions", "url": engine.url}}
    shop = Shop(
        serve(rules=[{"name": "mail", "redact": {"detect": ["email"]}}], agents=agents).http(),
        "ann@example.com",
    )
    assert refusal(shop.post()) == (424, "upstream_error")


def test_a_prompt_that_was_redacted_is_redacted_when_it_comes_again_as_history(serve, engine):
    shop = Shop(serve(rules=[redacting(["input"], when='prompt.contains("card")')]).http())
    shop.say([user(f"My card is {CARD}"), assistant("Thanks."), user("When do you open?")])
    assert engine.history == ["My card is [card]", "Thanks."]
