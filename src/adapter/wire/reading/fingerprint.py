"""A digest that a request shares with its retries, and with no request that means another thing."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from adapter.model.request import Caller
from adapter.wire.reading.inline_files import InlineFile

RETRY_COUNT = "x-stainless-retry-count"
MOST_SORTED = 200_000  # more names stay in their order, since no other stream runs while they are sorted
# Clients and proxies give each try its own, and none says what is asked.
_OF_ONE_TRY = frozenset(
    {RETRY_COUNT, "x-stainless-read-timeout", "x-stainless-timeout", "x-request-id", "traceparent"}
    | {"tracestate", "b3", "x-b3-traceid", "x-b3-spanid", "x-b3-parentspanid", "sentry-trace"}
    | {"x-amzn-trace-id", "x-cloud-trace-context"}
)


def fingerprint(
    body: dict[str, Any], size: int, caller: Caller, setting: list[Any], around: list[Any]
) -> str:
    """Digests the body with its caller and `setting`, then what is `around` it. It is stored: do not drift.

    Formats up to 0003 stored only the first half.
    """
    unusual = [each for each in setting if each not in (None, "answer")]
    if size > 1 << 20 and (as_sent := encode(body, enc_hook=InlineFile.digest)).count(b'":') > MOST_SORTED:
        body = {"": Raw(as_sent)}
    return _digest([caller.key, caller.user, sorted(caller.agents), body, *unusual]) + _digest(around)


def meaningful(headers: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """The named headers, but for those that a retry does not repeat."""
    return {name: headers[name] for name in names if name in headers and name not in _OF_ONE_TRY}


def retry_count(headers: Mapping[str, str]) -> int:
    """How many tries came before this one, if an SDK of OpenAI's sent it. Otherwise 0."""
    count = headers.get(RETRY_COUNT, "")
    return int(count) if count.isdecimal() and len(count) < 10 else 0


def _digest(value: list[Any]) -> str:
    encoded = encode(value, enc_hook=InlineFile.digest, order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:32]
