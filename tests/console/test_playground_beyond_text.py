"""Tools, schemas, citations, files, progress and the ways in which an answer falls short, in Chromium."""

import base64
import json
import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.console.playing import button, click, run_snippet, send, sign_in
from tests.support.adapter import COMMAND, SECRET
from tests.support.console import KEYS
from tests.support.engine import DONE, Hold, pause, text
from tests.support.processes import Process, free_port

pytestmark = pytest.mark.browser
TOOLS = [{"type": "function", "name": name, "parameters": {"type": "object"}} for name in ("locate", "stock")]
SCHEMA = {"type": "object", "properties": {"days": {"type": "integer"}}, "required": ["days"]}
MARKUP = '<img src=x onerror="report(1)">' + "W" * 150
PNG = b"\x89PNG\r\n\x1a\n" + bytes(64)


@pytest.fixture
def adapter(serve):
    return serve(keys=KEYS, agent={"client_tools": True, "show": ["reasoning", "files", "progress"]})


def call(name):
    return {"type": "function_call", "id": f"id-{name}", "name": name, "arguments": {"order": "1001"}}


def made(name, media_type, content):
    data = base64.b64encode(content).decode()
    return {"type": "file", "filename": name, "media_type": media_type, "data": data}


def test_the_operator_offers_tools_and_answers_their_calls(page, say, engine):
    click(page, "Options")
    page.get_by_label("Tools").fill("{}")
    send(page, "where?")
    expect(page.get_by_role("alert")).to_contain_text("Tools must be a JSON array")
    page.get_by_label("Tools").fill(json.dumps(TOOLS))
    page.get_by_label("Tool choice").fill("locate")
    for _ in range(2):
        engine.script(call("locate"), call("stock"), DONE)
    turn = say("where?")
    expect(turn.locator(".offer summary")).to_contain_text("locate, stock")
    expect(turn.locator(".call").first).to_contain_text('"order": "1001"')
    assert "locate {" in run_snippet(page, "Python", SECRET)[1]
    for sent in engine.requests:
        assert [tool["name"] for tool in sent["tools"]] == ["locate", "stock"]
        assert sent["tool_choice"] == {"type": "function", "name": "locate"}

    page.get_by_label("Output of locate").fill("Bergen")
    engine.script(429)
    click(page, "Send the outputs")
    engine.script(text("In Bergen."), DONE)
    click(page, "Send again")
    expect(page.locator(".assistant")).to_have_text("In Bergen.")
    expect(page.locator(".user")).to_have_text(["where?", "Output of locateBergen", "Output of stock"])
    outputs = [{"id": "id-locate", "output": "Bergen"}, {"id": "id-stock", "output": ""}]
    assert (engine.session, engine.last["tool_results"], len(engine.last["tools"])) == ("s1", outputs, 2)
    expect(button(page, "Send the outputs")).to_have_count(0)

    page.get_by_label("Agent").select_option("b")
    expect(page.get_by_text("needs client_tools")).to_be_visible()
    expect(say("where?")).to_contain_text("had no effect: tools")


def test_an_approval_and_a_call_in_one_response_are_answered_together(page, say, engine):
    click(page, "Options")
    page.get_by_label("Tools").fill(json.dumps(TOOLS))
    engine.script(pause(), call("locate"), DONE)
    say("refund")
    page.get_by_label("Output of locate").fill("Bergen")
    click(page, "Send the output")
    expect(button(page, "Approve")).to_be_in_viewport()
    click(page, "Decline")
    click(page, "Send the output")
    expect(page.get_by_role("link", name="Open thread")).to_have_count(2)
    [_, sent] = engine.requests
    assert (sent["resume"]["approve"], sent["tool_results"][0]["output"]) == (False, "Bergen")


def test_the_operator_asks_for_json(page, say, engine):
    click(page, "Options")
    page.get_by_label("Schema").fill(json.dumps(SCHEMA))
    engine.script(text('{"days":12345678901234567891}'), DONE)
    turn = say("when?")
    assert engine.last["format"]["schema"] == SCHEMA
    assert turn.locator(".assistant pre").inner_text() == '{\n  "days": 12345678901234567891\n}'
    expect(turn.locator(".offer summary")).to_contain_text("Asks for JSON")

    for _ in range(3):
        engine.script(text('{"days": "soon"}'), DONE)
    expect(say("when?").locator(".failure")).to_contain_text("invalid_output")
    page.get_by_label("Strict").uncheck()
    expect(say("when?").locator(".assistant")).to_contain_text('"days": "soon"')
    page.get_by_label("Strict").check()
    page.get_by_label("Schema").fill("{ }")
    expect(page.get_by_label("Strict")).to_be_disabled()
    expect(page.get_by_label("Strict")).not_to_be_checked()
    say("when?")
    assert engine.last["format"] == {"type": "json_object"}
    page.get_by_label("Schema").fill(json.dumps(SCHEMA))
    expect(page.get_by_label("Strict")).to_be_checked()


def test_a_tool_in_the_form_of_chat_completions_has_its_name(page, say):
    click(page, "Options")
    tools = [{"type": "function", "function": {"name": "locate"}}, {"type": "web_search"}]
    page.get_by_label("Tools").fill(json.dumps(tools))
    expect(say("where?").locator(".offer summary code")).to_have_text("locate, web_search")


def test_the_python_snippet_prints_the_ids_that_the_next_request_needs(page, say, adapter, engine):
    click(page, "Options")
    page.get_by_label("Tools").fill(json.dumps(TOOLS))
    for _ in range(2):
        engine.script(text("Shall I?"), pause(), call("locate"), DONE)
    say("refund")
    ids = dict(re.findall(r"^(\w+_id): (\S+)", run_snippet(page, "Python", SECRET)[1], re.MULTILINE))
    answers = [
        {"type": "function_call_output", "call_id": ids["call_id"], "output": "Bergen"},
        {"type": "mcp_approval_response", "approval_request_id": ids["approval_request_id"], "approve": True},
    ]
    create = adapter.openai().responses.create
    create(model="a", input=answers, previous_response_id=ids["previous_response_id"])
    assert (engine.session, engine.last["resume"]["approve"]) == ("s2", True)


def test_a_file_asks_for_a_sign_in_that_has_ended_and_says_if_it_is_gone(page, say, adapter, engine):
    engine.script(made("receipt.csv", "text/csv", b"lamp,79"), DONE)
    link = say("receipt").get_by_role("link", name="receipt.csv")
    page.context.clear_cookies()
    link.click()
    expect(page.get_by_role("dialog")).to_contain_text("Your sign-in has ended.")
    with page.expect_download() as download:
        sign_in(page)
    assert download.value.path().read_bytes() == b"lamp,79"

    adapter.http().delete(f"/responses/{engine.last['response_id']}").raise_for_status()
    link.click()
    expect(page.get_by_role("status")).to_contain_text("No such file.")


def test_sources_are_numbered_in_the_text_and_only_web_pages_are_links(page, say, engine):
    page.set_viewport_size({"width": 360, "height": 800})
    web = {"type": "citation", "url": "https://example.com/berries", "title": MARKUP}
    script = {"type": "citation", "url": "javascript:report(1)", "title": "Click", "start": 4, "end": 8}
    engine.script(text("🫐🫐, keep a week."), script, web | {"start": 0, "end": 2}, web, DONE)
    turn = say("how long?")
    expect(turn.locator(".assistant .text")).to_have_text("🫐🫐[1], keep[2] a week.[1]")
    expect(turn.get_by_role("listitem")).to_have_text(
        [f"{MARKUP} https://example.com/berries", "Click javascript:report(1)"]
    )
    expect(turn.locator(".assistant a")).to_have_attribute("href", "https://example.com/berries")
    assert page.locator("main img").count() == 0
    assert page.locator(".log").evaluate("(log) => log.scrollWidth <= log.clientWidth")


def test_progress_shows_at_once_and_files_download(page, engine):
    files = {"page.html": ("text/html", b"<script>report(1)</script>"), "lamp.png": ("image/png", PNG)}
    thought, progress = {"type": "reasoning", "delta": "hm"}, {"type": "progress", "text": MARKUP}
    hold, last = Hold(), [made(name, *file) for name, file in files.items()]
    engine.script(thought, text("Here "), progress, hold, text("you are."), *last, DONE)
    send(page, "draw")
    expect(page.locator(".progress")).to_have_text(MARKUP)
    expect(page.locator(".step")).to_have_text("Reasoninghm")
    hold.release()
    expect(page.locator(".assistant .text")).to_have_text("Here you are.")
    for name, (_, content) in files.items():
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        assert (download.value.suggested_filename, download.value.path().read_bytes()) == (name, content)
    expect(page.get_by_text("The image also came inside the response.")).to_be_visible()
    assert page.locator("main img").count() == 0


def test_an_incomplete_answer_says_why(say, engine):
    engine.script(text("It is"), DONE | {"reason": "max_output_tokens"})
    turn = say("well?")
    expect(turn.locator(".assistant")).to_have_text("It is")
    expect(turn.locator(".cut-off")).to_contain_text("limit of output tokens")
    expect(turn.locator(".badge")).to_have_text("incomplete")


class TestTheDemo:
    @pytest.fixture
    def adapter(self, tmp_path):
        port = free_port()
        with Process([COMMAND, "demo", "--port", port], port, tmp_path / "log") as process:
            yield process

    def test_it_calls_a_tool_that_is_offered(self, visitor):
        sign_in(visitor, "demo-admin")
        click(visitor, "Options")
        parameters = {"type": "object", "properties": {"order": {"type": "string"}}}
        visitor.get_by_label("Tools").fill(json.dumps([TOOLS[1], TOOLS[0] | {"parameters": parameters}]))
        send(visitor, "Please locate 1002.")
        expect(visitor.locator(".call")).to_contain_text('"order": "1002"')
        visitor.get_by_label("Output of locate").fill("Bergen")
        click(visitor, "Send the output")
        expect(visitor.locator(".assistant")).to_have_text("Your tool says: Bergen")
        expect(button(visitor, "Send")).to_be_enabled()
        visitor.get_by_label("Tool choice").fill("required")
        send(visitor, "Anything else?")
        expect(visitor.get_by_label("Output of stock")).to_be_visible()
        expect(visitor.locator(".log")).not_to_contain_text("had no effect")


class TestAnEngineThatRefuses:
    @pytest.fixture
    def adapter(self, serve, engine):
        chunk = {"choices": [{"delta": {"refusal": "I cannot help."}, "finish_reason": "stop"}]}
        stream = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        headers = {"content-type": "text/event-stream"}
        transport = httpx.MockTransport(lambda _: httpx.Response(200, text=stream, headers=headers))
        agents = {"a": {"engine": "chat-completions", "url": engine.url}}
        return serve(keys=KEYS, agents=agents, transport=transport)

    def test_its_refusal_is_marked(self, say):
        expect(say("please").locator(".refusal > *")).to_have_text(["Refusal", "I cannot help."])
