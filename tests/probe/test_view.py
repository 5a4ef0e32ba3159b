import base64

import httpx
import msgspec
import pytest

from adapter.engines.mapped.engine import PresetSettings
from adapter.engines.secrets import Redactor
from adapter.engines.transport.body import json_body
from adapter.model import events
from adapter.model.trace import Trace
from adapter.probe.view import Row, rows

URL = "http://engine.test/run"


def redactor(**settings):
    return Redactor(PresetSettings(**{"engine": "n8n", "url": URL, **settings}))


def test_each_upstream_event_stands_beside_its_rules_and_what_came_out():
    request = httpx.Request("POST", URL, extensions={"adapter.body": json_body({"q": "Hi"})})
    request.headers.clear()
    trace = Trace(
        [
            ("event", events.Session("s1")),
            ("request", request),
            ("reply", httpx.Response(200, headers={"x-run": "7"})),
            ("frame", '{"ping": 1}'),
            ("frame", '{"known": 1}'),
            ("rule", "rules[0]"),
            ("frame", '{"token": "Hi"}'),
            ("rule", "rules[1]"),
            ("event", events.Text("Hi\n")),
            ("event", events.Usage(input_tokens=3)),
            ("event", events.Done()),
        ]
    )
    assert rows(trace, redactor()) == [
        Row("frame", "", events=['session "s1"']),
        Row("request", f"POST {URL}", body='{"q":"Hi"}'),
        Row("reply", "200 OK", {"x-run": "7"}),
        Row("frame", '{"ping": 1}', unmatched=True),
        Row("frame", '{"known": 1}', rules=["rules[0]"]),
        Row(
            "frame",
            '{"token": "Hi"}',
            rules=["rules[1]"],
            events=['text "Hi\\n"', "usage input_tokens=3", "done"],
        ),
    ]


@pytest.mark.parametrize(
    ("settings", "secret"),
    [
        ({"headers": {"authorization": "Bearer lamp-secret"}}, "lamp-secret"),
        ({"headers": {"authorization": f"Basic {base64.b64encode(b'ada:lamp').decode()}"}}, "lamp"),
        ({"headers": {"x-anything": "lamp-secret"}}, "lamp-secret"),
        ({"url": f"{URL}?code=lamp%2Fsecret"}, "lamp/secret"),
        ({"params": {"api_key": "lamp"}}, "lamp"),
        ({"vars": {"db": {"password": 'lamp "é" 1'}}}, 'lamp "é" 1'),
    ],
)
def test_a_secret_is_hidden_wherever_it_turns_up(settings, secret):
    body = json_body({"q": f"use {secret}"})
    url = httpx.URL(URL).copy_with(path=f"/{secret}/run")
    trace = Trace(
        [
            (
                "request",
                httpx.Request(
                    "POST", url, headers={"x-note": secret.encode()}, extensions={"adapter.body": body}
                ),
            ),
            ("reply", httpx.Response(401, headers={"x-why": f"bad {secret}".encode()})),
            ("frame", msgspec.json.encode({"message": f"{secret} is wrong"}).decode()),
            ("event", events.Failure(f"{secret} is wrong")),
        ]
    )
    shown = msgspec.json.encode(rows(trace, redactor(**settings))).decode()
    assert "lamp" not in shown
    assert shown.count("[hidden]") == 6


def test_credentials_that_the_config_does_not_hold_are_known_by_name():
    hide = redactor(forward_headers=("x-person",), headers={"x-version": "2"})
    headers = {"Set-Cookie": "a=b", "x-person": "ada", "x-version": "2", "x-run": "2"}
    assert list(hide.headers(headers).values()) == ["[hidden]", "[hidden]", "[hidden]", "2"]
    assert hide.text(r'{"accessToken": "a\"b", "token": "Hi", "input_tokens": "2"}') == (
        '{"accessToken": "[hidden]", "token": "Hi", "input_tokens": "2"}'
    )


def test_a_file_is_shown_by_its_size_and_the_other_results_as_they_are():
    data = bytes(range(256)) * 3
    trace = Trace(
        [
            ("frame", f'{{"file": "{base64.b64encode(data).decode()}"}}'),
            ("event", events.MadeFile("a.png", "image/png", data)),
            ("event", events.Data({"days": 2})),
            ("event", events.Progress("Searching")),
            ("event", events.Citation(title="Terms", retrieved=True)),
            ("event", events.FunctionCall("1", "locate")),
        ]
    )
    [row] = rows(trace, redactor())
    assert row.text == '{"file": "AAECAwQFBgcICQoL… (1024 characters)"}'
    assert row.events == [
        'file filename="a.png" media_type="image/png" bytes=768',
        'data {"days":2}',
        'progress "Searching"',
        'citation title="Terms" retrieved=true',
        'functioncall id="1" name="locate"',
    ]
