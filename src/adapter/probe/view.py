"""From a `Trace` to the rows that a person reads. It does no I/O, and no row holds a secret."""

from typing import Any, Literal

import httpx
import msgspec

from adapter.engines.redaction import Redactor
from adapter.model.events import Event, as_text
from adapter.model.trace import Trace


class Row(msgspec.Struct):
    """Every string is an engine's or a caller's text: escape it for the page or the terminal."""

    kind: Literal["request", "reply", "frame"]
    text: str
    """A request's method and URL, a reply's status, or one upstream event."""
    headers: dict[str, str] = {}
    body: str = ""
    """A request's, with each file's size in place of its bytes."""
    rules: list[str] = []
    """The mapping's rules that matched."""
    events: list[str] = []
    """The plain events that came out, such as `text "Hi"`."""
    unmatched: bool = False
    """An upstream event that no rule matched and that gave nothing."""


def rows(trace: Trace, redactor: Redactor) -> list[Row]:
    found: list[Row] = []
    for kind, detail in trace.steps:
        if kind == "request":
            found.append(request_row(detail, redactor))
        elif kind == "reply":
            status = f"{detail.status_code} {httpx.codes.get_reason_phrase(detail.status_code)}"
            found.append(Row("reply", status.strip(), redactor.headers(detail.headers)))
        elif kind == "frame":
            found.append(Row("frame", redactor.text(detail), unmatched=True))
        else:
            if not found:  # a connector may name a session before its first request
                found.append(Row("frame", ""))
            found[-1].unmatched = False
            if kind == "rule":
                found[-1].rules.append(detail)
            else:
                found[-1].events.append(describe(detail, redactor))
    return found


def request_row(request: httpx.Request, redactor: Redactor) -> Row:
    body = request.extensions.get("adapter.body")
    line = redactor.text(f"{request.method} {request.url}")
    return Row(
        "request", line, redactor.headers(request.headers), redactor.text(body.outline() if body else "")
    )


def describe(event: Event, redactor: Redactor) -> str:
    fields: dict[str, Any] = msgspec.to_builtins(event, enc_hook=str)
    kind = fields.pop("type")
    shown = {
        name: msgspec.json.encode(redactor.text(value)).decode()
        if isinstance(value, str)
        else redactor.text(as_text(value))
        for name, value in fields.items()
    }
    if len(event.__struct_fields__) == 1 or list(shown) == ["delta"]:
        return " ".join([kind, *shown.values()])
    return " ".join([kind, *(f"{name}={value}" for name, value in shown.items())])
