"""From a `Trace` to the rows that a person reads. It does no I/O, and no row holds a secret."""

import re
from typing import Any, Literal

import httpx
import msgspec

from adapter.engines.secrets import Redactor
from adapter.model.events import Event, MadeFile, as_text
from adapter.model.journal import Made
from adapter.model.trace import Trace

_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{256,}")


class Row(msgspec.Struct):
    """Every string is an engine's or a caller's text: escape it for the page or the terminal."""

    kind: Literal["request", "reply", "frame"]
    text: str
    """A request's method and URL, a reply's status, or one upstream event, with long base64 cut short."""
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
            found.append(Row("frame", _BASE64.sub(_cut_short, redactor.text(detail)), unmatched=True))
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


def describe(event: Event | Made, redactor: Redactor) -> str:
    fields = _fields(event)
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


def _fields(event: Event | Made) -> dict[str, Any]:
    """An event's fields, without a file's bytes or a stored file's id, which is new on every run."""
    if not isinstance(event, MadeFile | Made):
        return dict(msgspec.to_builtins(event, enc_hook=str))
    size = {"bytes": len(event.data)} if isinstance(event, MadeFile) and event.data else {}
    return {"type": "file", "filename": event.filename, "media_type": event.media_type, **size}


def _cut_short(found: re.Match[str]) -> str:
    return f"{found[0][:16]}… ({len(found[0])} characters)"
