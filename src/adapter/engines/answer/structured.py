"""The answer of a turn whose caller asked for JSON."""

import msgspec

from adapter.engines.errors import InvalidOutput
from adapter.model.errors import ApiError
from adapter.model.offer import Format
from adapter.schemas.checker import CheckerFailed
from adapter.schemas.pool import Backlog, Checkers

FENCE = "```"
_SOON = {"retry-after": "1"}


async def refuse_unusable(wanted: Format | None, checkers: Checkers, key: str) -> None:
    """Refuses a strict schema that no result could be checked against, before the engine is called."""
    if not (wanted and wanted.strict):
        return
    try:
        fault = await checkers.check_schema(key, wanted.schema or {})
    except Backlog as cause:
        message = f"The strict schema was not checked: {cause}. Try again."
        raise ApiError(429, "rate_limit_exceeded", message, headers=dict(_SOON)) from None
    except CheckerFailed as cause:
        message = f"The strict schema was not checked: {cause}. Try again."
        raise ApiError(503, "server_busy", message, headers=dict(_SOON)) from None
    if fault:
        raise ApiError(
            400, "invalid_json_schema", f"The strict schema is refused: {fault.cause.rstrip('.')}."
        )


async def json_answer(wanted: Format, text: str, checkers: Checkers, key: str) -> str | None:
    """The text as bare JSON, or None if it is not JSON. A strict format raises `InvalidOutput` instead."""
    bare = text.strip()
    if bare.startswith(FENCE) and bare.endswith(FENCE):
        bare = bare.strip("`").removeprefix("json").removeprefix("JSON").strip()
    if not wanted.strict:
        return bare if _is_json(bare) else None
    try:
        fault = await checkers.check_answer(key, wanted.schema or {}, bare)
    except CheckerFailed as cause:
        raise InvalidOutput(f"it could not be checked, since {cause}") from None
    if fault:
        raise InvalidOutput(fault.cause if fault.of == "answer" else f"the schema is at fault: {fault.cause}")
    return bare


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
