"""A digest that a request shares with its retries, and with no request that means another thing."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from adapter.model.request import Caller
from adapter.wire.reading.inline_files import InlineFile

RETRY_COUNT = "x-stainless-retry-count"
# Clients and proxies give each try its own, and none says what is asked.
_OF_ONE_TRY = frozenset(
    {RETRY_COUNT, "x-stainless-read-timeout", "x-stainless-timeout", "x-request-id", "traceparent"}
    | {"tracestate", "b3", "x-b3-traceid", "x-b3-spanid", "x-b3-parentspanid", "sentry-trace"}
    | {"x-amzn-trace-id", "x-cloud-trace-context"}
)


def fingerprint(body: dict[str, Any], caller: Caller, setting: list[str | None], around: list[Any]) -> str:
    """Digests the body with its caller and `setting`, then what is `around` it. It is stored: do not drift.

    Formats up to 0003 stored only the first half.
    """
    unusual = [each for each in setting if each not in (None, "answer")]
    return _digest([caller.key, caller.user, sorted(caller.agents), body, *unusual]) + _digest(around)


def meaningful(headers: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """The named headers, but for those that a retry does not repeat."""
    return {name: headers[name] for name in names if name in headers and name not in _OF_ONE_TRY}


def retry_count(headers: Mapping[str, str]) -> int:
    """How many tries came before this one, if an SDK of OpenAI's sent it. Otherwise 0."""
    count = headers.get(RETRY_COUNT, "")
    return int(count) if count.isdecimal() and len(count) < 10 else 0


def _digest(value: list[Any]) -> str:
    encoded = msgspec.json.encode(value, enc_hook=InlineFile.digest, order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:32]
