"""The files and citations in LangChain's content blocks, in their standard form and in providers' own."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from adapter.engines.answer.file_line import file_line
from adapter.engines.toolkit.loose_json import as_object, objects, string
from adapter.model.events import Citation

FILE_BLOCKS = ("image", "image_url", "audio", "video", "file", "image_generation_call")
_CITATIONS = ("citation", "url_citation", "file_citation")


class InlineFile(NamedTuple):
    name: str
    media_type: str
    encoded: str
    """Base64, bare or in a data URL."""


def inline_file(block: dict[str, Any]) -> InlineFile | None:
    """The file, if the block holds its bytes."""
    if block.get("type") not in FILE_BLOCKS:
        return None
    url = _url(block)
    is_inline = url.startswith("data:") and url.partition(",")[0].endswith(";base64")
    encoded = url if is_inline else _first(block, "base64", "data", "result")
    return InlineFile(_name(block), _media_type(block), encoded) if encoded else None


def file_text(block: dict[str, Any]) -> str:
    """What an answer says of a file that is kept elsewhere. A chunk may only announce one."""
    is_elsewhere = not inline_file(block) and (_url(block) or _first(block, "file_id", "fileId"))
    return f"\n\n{named(block)}\n\n" if is_elsewhere else ""


def named(block: dict[str, Any]) -> str:
    return file_line(_name(block) or _media_type(block) or block["type"].partition("_")[0], _url(block))


def citations(block: dict[str, Any], offset: int, message: str) -> Iterator[Citation]:
    """Yields a block's citations. `offset` is where its text begins in its message."""
    size = len(string(block.get("text")))
    for note in objects(block.get("annotations")):
        if note.get("type") in _CITATIONS:
            url, title = _first(note, "url"), _first(note, "title", "filename")
            start, end = (note.get(f"{side}_index", note.get(f"{side}Index")) for side in ("start", "end"))
            if type(end) is int and 0 < end <= size:
                start = max(start, 0) if type(start) is int else end
                yield Citation(url, title, offset + start, offset + end, message)
            else:
                yield Citation(url, title, message=message)
    for note in objects(block.get("citations")):  # Anthropic gives each cited passage a block of its own
        title = _first(note, "title", "document_title")
        yield Citation(_first(note, "url", "source"), title, offset, offset + size, message)


def _url(block: dict[str, Any]) -> str:
    return _first(block, "url", "image_url") or _first(as_object(block.get("image_url")), "url")


def _name(block: dict[str, Any]) -> str:
    places = (block, as_object(block.get("extras")), as_object(block.get("metadata")))
    return next(filter(None, (_first(place, "filename") for place in places)), "")


def _media_type(block: dict[str, Any]) -> str:
    if block["type"] == "image_generation_call":
        return f"image/{_first(block, 'output_format') or 'png'}"
    return _first(block, "mime_type", "mimeType")


def _first(fields: dict[str, Any], *keys: str) -> str:
    return next(filter(None, (string(fields.get(key)) for key in keys)), "")
