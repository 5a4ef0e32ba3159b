"""Decides, before a turn's body is read, whether limits refuse it, and what a retry is let off."""

import contextlib

from adapter.api.call import Call
from adapter.model.memory import Reservation
from adapter.wire.reading.fingerprint import retry_count

# A larger body is screened before it is read, and is decoded on a thread so that other streams go on.
SMALL_BODY_BYTES = 128 * 1024
UNDECLARED = -1


async def admit_body(call: Call, until_replied: contextlib.ExitStack) -> bool:
    """Raises `ApiError` for a large body whose turn would be refused. Returns whether it is a likely retry.

    A retry joins its turn whatever the limits say, and only its body can show that it is one. So a request
    that may be one is not screened, and a likely one may borrow the memory that its first try is counted for.
    """
    may_be_large = call.declared_size() > SMALL_BODY_BYTES or "content-encoding" in call.headers
    if retry_count(call.headers) or (may_be_large and "idempotency-key" in call.headers):
        if first := _first_try(call):
            _borrow(call, first, until_replied)
        return True
    if may_be_large and not _first_try(call):
        await call.services.loaded.stages.screen(call.id, call.grant.key, call.grant.user, None)
    return False


def _first_try(call: Call) -> Reservation | None:
    """That of a running turn of this key whose body was sent in as many bytes."""
    size, key = call.declared_size() or UNDECLARED, call.grant.key
    return next((it for it in call.services.memory if it.turn_body_bytes == size and it.key == key), None)


def _borrow(call: Call, first: Reservation, until_replied: contextlib.ExitStack) -> None:
    """Lends enough to read the body. One loan at a time bounds what is uncounted."""
    call.credit = 3 * first.part("request")
    until_replied.callback(setattr, first, "turn_body_bytes", first.turn_body_bytes)
    first.turn_body_bytes = 0
