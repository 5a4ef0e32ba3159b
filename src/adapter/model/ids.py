"""Ids. An item's id holds its response's, so an echoed item is found without an index."""

import os
import re
import time

_UUID = re.compile(r"([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})")
_ITEM = re.compile(r"(?:msg|rs|mcp|mcpr)_([0-9a-f]{32})((?:in)?[0-9]{1,9})")


def new_id() -> str:
    """A version 7 UUID. They sort by time, so a large store's indexes grow at one end."""
    random = os.urandom(8).hex()
    now = f"{time.time_ns() * 4096 // 1_000_000:015x}"  # milliseconds, and 12 bits of their fraction
    variant = "89ab"[int(random[0], 16) & 3]
    return f"{now[:8]}-{now[8:12]}-7{now[12:]}-{variant}{random[1:4]}-{random[4:]}"


def parse_uuid(text: str, *prefixes: str) -> str | None:
    """The UUID in its lower-case form with dashes, or None if `text` is not one."""
    text = text.strip().lower()
    for prefix in prefixes:
        text = text.removeprefix(prefix)
    match = _UUID.fullmatch(text)
    return "-".join(match.groups()) if match else None


def item_id(prefix: str, response_id: str, slot: str) -> str:
    """`slot` is an output item's index, or `in` and an input message's index."""
    return f"{prefix}_{response_id.replace('-', '')}{slot}"


def parse_item_id(text: str | None) -> tuple[str, str] | None:
    """(response id, slot) if `text` has the form of one of our item ids."""
    match = _ITEM.fullmatch(text or "")
    response_id = match and parse_uuid(match[1])
    return (response_id, match[2]) if match and response_id else None
