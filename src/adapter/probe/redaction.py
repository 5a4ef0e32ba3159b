"""Hides an agent's secrets in what is shown or saved of an exchange."""

import base64
import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import msgspec

from adapter.config.agent import AgentSettings

HIDDEN = "[hidden]"
# A shorter value is likely to stand in other text by chance.
_DISTINCTIVE = 8
_SECRET_NAME = re.compile(
    r"key(?!word)|token(?!s)|secret|passw|auth(?!or(?!iz))|credential|cookie|signature", re.I
)
# Narrower, since engines also call a piece of text a `token`.
_SECRET_FIELD = re.compile(
    r"""("[\w-]{0,40}(?:api[_-]?key|(?:access|refresh|auth|id)[_-]?token|secret|password|authorization)"
    \s*:\s*")[^"\\]*+(?:\\.[^"\\]*+)*+(?=")""",
    re.IGNORECASE | re.VERBOSE,
)


class Redactor:
    def __init__(self, settings: AgentSettings, more: Iterable[str] = ()) -> None:
        """`more` has any other values that may be secret."""
        self._headers = {name.lower() for name in (*settings.headers, *settings.forward_headers)}
        query = parse_qsl(urlsplit(settings.url).query)
        named = under_secret_names([msgspec.to_builtins(settings, enc_hook=str), dict(query)])
        others = [*settings.headers.values(), *(value for _, value in query), *more]
        values = {*named, *(value for value in others if len(value) >= _DISTINCTIVE)}
        forms = {form for value in values for part in _parts(value) for form in _forms(part) if form}
        patterns = [
            re.escape(form) if len(form) >= _DISTINCTIVE else rf"(?<!\w){re.escape(form)}(?!\w)"
            for form in sorted(forms, key=len, reverse=True)
        ]
        self._values = re.compile("|".join(patterns) or "(?!)")

    def text(self, text: str) -> str:
        return _SECRET_FIELD.sub(rf"\1{HIDDEN}", self._values.sub(HIDDEN, text))

    def headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {
            name: HIDDEN if name.lower() in self._headers or _SECRET_NAME.search(name) else self.text(value)
            for name, value in headers.items()
        }


def under_secret_names(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from under_secret_names(inner, key)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from under_secret_names(inner, name)
    elif isinstance(value, str) and _SECRET_NAME.search(name) and "{{" not in value:
        yield value


def _parts(value: str) -> Iterator[str]:
    """An engine that refuses a credential may quote it without its scheme, or decoded."""
    yield value
    scheme, _, credential = value.partition(" ")
    if scheme.lower() in ("bearer", "basic", "token"):
        yield credential
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            yield base64.b64decode(credential).decode().partition(":")[2]


def _forms(value: str) -> set[str]:
    in_json = {json.dumps(value, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}
    return {value, quote(value, safe=""), quote(value), *in_json}
