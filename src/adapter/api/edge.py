"""The edge of a request: the one place where an exception becomes an error reply."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from adapter.api.call import Call, Disconnected
from adapter.model.errors import ApiError, without_frames
from adapter.store.errors import StoreError

log = structlog.get_logger()
Endpoint = Callable[[Call], Awaitable[object]]


async def answer(
    call: Call, endpoint: Endpoint, *, needs_key: bool = True, needs_user: bool = True, scrapes: bool = False
) -> None:
    try:
        if needs_key:
            await call.authenticate(needs_user=needs_user, scrapes=scrapes)
        await endpoint(call)
        call.count(call.status)
    except Disconnected:
        call.count_unfinished()
    except asyncio.CancelledError:
        if not call.services.runs.draining:  # else the server has cut it off, and says so itself
            raise
    except Exception as error:
        refusal = refusal_for(error, call.id)
        if not call.started:  # else the server cuts the reply short, which no client takes for success
            await call.refuse(refusal)
        call.count(refusal.status, refusal.code)
    finally:
        call.close()


def refusal_for(error: Exception, request_id: str) -> ApiError:
    if isinstance(error, ApiError):
        return without_frames(error)
    if isinstance(error, StoreError):
        log.warning("store_unavailable", request_id=f"req_{request_id}", detail=str(error))
        message = "The store cannot be used just now. Try again."
        return ApiError(503, "store_unavailable", message, headers={"retry-after": "1"})
    log.error("request_fault", request_id=f"req_{request_id}", exc_info=error)
    return ApiError(
        500, "internal_error", "The adapter failed. Its log has the cause, under this request's id."
    )
