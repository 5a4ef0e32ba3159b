"""The answer of a turn whose caller asked for JSON."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import msgspec

from adapter.engines.errors import InvalidOutput
from adapter.model.errors import ApiError
from adapter.model.offer import Format

FENCE = "```"
# Its own threads, so that costly schemas cannot take those that read requests.
_CHECKERS = ThreadPoolExecutor(8, "schema-checker")


async def refuse_unusable(wanted: Format | None) -> None:
    """Refuses a strict schema that no result could be checked against, before the engine is called."""
    if wanted and wanted.strict:
        from adapter.engines.answer.caller_schema import UnusableSchema, vetted

        try:
            await asyncio.get_running_loop().run_in_executor(_CHECKERS, vetted, wanted.schema)
        except UnusableSchema as error:
            raise ApiError(400, "invalid_json_schema", f"The strict schema is refused: {error}.") from None


async def json_answer(wanted: Format, text: str) -> str | None:
    """The text as bare JSON, or None if it is not JSON. A strict format raises `InvalidOutput` instead."""
    bare = text.strip()
    if bare.startswith(FENCE) and bare.endswith(FENCE):
        bare = bare.strip("`").removeprefix("json").removeprefix("JSON").strip()
    try:
        msgspec.json.decode(bare, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        if wanted.strict:
            raise InvalidOutput("it is not JSON") from None
        return None
    if wanted.strict:
        await _check(wanted, bare)
    return bare


async def _check(wanted: Format, text: str) -> None:
    from adapter.engines.answer.caller_schema import UnusableSchema, misfit

    try:
        cause = await asyncio.get_running_loop().run_in_executor(_CHECKERS, misfit, wanted.schema or {}, text)
    except UnusableSchema as error:
        cause = f"the schema is at fault: {error}"
    if cause:
        raise InvalidOutput(cause)
