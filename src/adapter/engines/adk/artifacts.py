"""The files that a run has saved in its session."""

from collections.abc import AsyncIterator
from urllib.parse import quote

from adapter.config.agent import AgentSettings
from adapter.engines.adk.shapes import PART
from adapter.engines.errors import EngineError, HttpError, TooLarge
from adapter.engines.link import Link, decode
from adapter.engines.made_files import made_file
from adapter.model.events import Citation, Event, MadeFile

# What the JSON of a part takes beside its base64.
WRAPPING_BYTES = 4096


async def saved_files(
    settings: AgentSettings, versions: dict[str, int], session_url: str, link: Link
) -> AsyncIterator[Event]:
    for name, version in versions.items():
        filename = name.removeprefix("user:")
        if "files" not in settings.show:
            yield MadeFile(filename, "", b"")
            continue
        part = decode(await _fetch(name, version, session_url, link), PART)
        if part.inline_data:
            yield made_file(settings, filename, part.inline_data.mime_type, part.inline_data.data or "")
        elif part.file_data:  # it is kept somewhere else
            yield Citation(part.file_data.file_uri or "", filename)
        else:
            yield MadeFile(filename, "", (part.text or "").encode())


async def _fetch(name: str, version: int, session_url: str, link: Link) -> bytes:
    if {".", ".."} & set(name.split("/")):  # a model may have chosen it
        raise EngineError(f"the artifact {name[:200]!r} has a name that leads out of its route")
    most = link.upstream.limits.attachment_bytes
    try:
        url = f"{session_url}/artifacts/{quote(name, safe='')}/versions/{version}"
        async with link.open("GET", url) as reply:
            return await reply.read(most * 4 // 3 + WRAPPING_BYTES)
    except TooLarge:
        raise EngineError(
            f"the artifact {name[:200]!r} is larger than limits.attachment_bytes ({most})"
        ) from None
    except HttpError as error:  # its 404 says nothing of the session or the app
        raise EngineError(f"the artifact {name[:200]!r} cannot be fetched: {error}") from None
