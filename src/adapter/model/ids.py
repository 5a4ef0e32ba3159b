"""Ids. An item's id holds its response's, so an echoed item is found without an index."""

import os
import re
import time

_UUID = re.compile(r"([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})")
_ITEM = re.compile(r"(?:msg|rs|mcp|mcpr|mcpa|fc|fco|ig|cmp)_([0-9a-f]{32})((?:in)?[0-9]{1,9})")
# So much of an id tells its turn from any other: the time, and 30 random bits.
_STEM = 28


def new_id() -> str:
    """A version 7 UUID. They sort by time, so a large store's indexes grow at one end."""
    random = os.urandom(8).hex()
    now = f"{time.time_ns() * 4096 // 1_000_000:015x}"  # milliseconds, and 12 bits of their fraction
    variant = "89ab"[int(random[0], 16) & 3]
    return f"{now[:8]}-{now[8:12]}-7{now[12:]}-{variant}{random[1:4]}-{random[4:]}"


def first_id_at(moment: float) -> str:
    digits = f"{int(moment * 1000):012x}"
    return f"{digits[:8]}-{digits[8:]}-0000-0000-000000000000"


def time_of(uuid: str) -> float:
    """When an id was made, to the millisecond."""
    return int(uuid[:8] + uuid[9:13], 16) / 1000


def revisit_id(response_id: str, request_id: str) -> str:
    """The id of a later request about a response. It begins as the response's, so no record links the two."""
    return response_id[:_STEM] + request_id[_STEM:]


def revisited_range(request_id: str) -> tuple[str, str]:
    """The first and the last id of a response that the request can have been about."""
    return request_id[:_STEM].ljust(36, "0"), request_id[:_STEM].ljust(36, "f")


def parse_uuid(text: str, *prefixes: str) -> str | None:
    """The UUID in its lower-case form with dashes, or None if `text` is not one."""
    text = text.strip().lower()
    for prefix in prefixes:
        text = text.removeprefix(prefix)
    match = _UUID.fullmatch(text)
    return "-".join(match.groups()) if match else None


def item_id(prefix: str, response_id: str, slot: str) -> str:
    """Makes an item's id. `slot` is an output item's index, or `in` and an input message's index."""
    return f"{prefix}_{response_id.replace('-', '')}{slot}"


def call_id(item: str) -> str:
    """The `call_id` of a `function_call` item. It is all that some clients send back."""
    return "call" + item.removeprefix("fc")


def container_id(file_id: str) -> str:
    """The container in which OpenAI's clients look for a file that the agent made."""
    return "cntr_" + file_id.replace("-", "")


def response_of_call(text: str) -> str | None:
    """The response that made a call, if `text` has the form of one of our call ids."""
    named = parse_item_id("fc" + text.removeprefix("call")) if text.startswith("call_") else None
    return named[0] if named else None


def parse_item_id(text: str | None) -> tuple[str, str] | None:
    """(response id, slot) if `text` has the form of one of our item ids."""
    match = _ITEM.fullmatch(text or "")
    response_id = match and parse_uuid(match[1])
    return (response_id, match[2]) if match and response_id else None


def log_ids(turn_id: str) -> dict[str, str]:
    """The fields by which a log line names a turn."""
    return {"request_id": f"req_{turn_id}", "response_id": f"resp_{turn_id}"}
