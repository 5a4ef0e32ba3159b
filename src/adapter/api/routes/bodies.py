"""Decides, before a turn's body is read, whether limits refuse it, and what a retry is let off."""

import contextlib

from adapter.api.call import Call
from adapter.model.room import REQUEST_BYTES, Hold
from adapter.wire.reading.fingerprint import retry_count

# A larger body is screened before it is read, and is decoded on a thread so that other streams go on.
SMALL_BODY_BYTES = 128 * 1024


def admit_body(call: Call, until_replied: contextlib.ExitStack) -> bool:
    """Raises `ApiError` for a large body whose turn would be refused. Returns whether it is a likely retry.

    A retry joins its turn whatever the limits say, and only its body can show that it is one. So a request
    that may be one is not screened, and a likely one may borrow the memory that its first try is counted for.
    """
    is_large = call.declared_size() > SMALL_BODY_BYTES
    if retry_count(call.headers) or (is_large and "idempotency-key" in call.headers):
        if first := _first_try(call):
            _borrow(call, first, until_replied)
        return True
    if is_large and not _first_try(call):
        call.services.loaded.gate.screen(call.grant.key, call.grant.user)
    return False


def _first_try(call: Call) -> Hold | None:
    """The hold of a running turn of this key whose body was sent in as many bytes."""
    size, key = call.declared_size(), call.grant.key
    alike = (hold for hold in call.services.room if hold.turn_body_bytes == size and hold.key == key)
    return next(alike, None) if size else None


def _borrow(call: Call, first: Hold, until_replied: contextlib.ExitStack) -> None:
    """A turn lends to one request at a time, which bounds the memory that goes uncounted."""
    size = first.part("decoded")
    call.credit = {"request": REQUEST_BYTES, "body": size, "window": size, "decoded": size}
    until_replied.callback(setattr, first, "turn_body_bytes", first.turn_body_bytes)
    first.turn_body_bytes = 0
