"""Files inside a request. The adapter fetches no URL that a caller gives."""

import binascii
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from adapter.config.limits import Limits
from adapter.model.errors import ApiError, not_found
from adapter.model.file_types import FILENAME_CHARACTERS, default_name, media_type
from adapter.model.ids import new_id, parse_uuid
from adapter.model.pieces import PIECE_SIZE
from adapter.model.transcript import FileRef
from adapter.wire.reading.body import required, typed
from adapter.wire.reading.inline_files import InlineFile

INVALID = "invalid_attachment"
CHUNK_CHARACTERS = 256 * 1024
_DATA_URL = re.compile(r"\s*data:([^,]{0,1024}),", re.IGNORECASE)
_URL = re.compile(r"\s*[a-zA-Z][-a-zA-Z0-9+.]{0,32}:")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class Attachments:
    """Reads one request's file parts, and keeps hold of those that came inline."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.inline: dict[str, Iterable[bytes]] = {}

    def by_id(self, value: Any, param: str) -> FileRef:
        file_id = parse_uuid(required(value, str, param, INVALID), "file-")
        if file_id is None:
            raise not_found("file", param)
        return FileRef(file_id)

    def file(self, part: dict[str, Any], param: str) -> FileRef:
        source = _one_of(part, ("file_data", "file_id", "file_url"), param)
        if source == "file_id":
            return self.by_id(part[source], f"{param}.file_id")
        if source == "file_url":
            raise _remote(f"{param}.file_url")
        filename = typed(part.get("filename"), str, f"{param}.filename", INVALID)
        return self._inline(part[source], filename, f"{param}.file_data", bare=True)

    def image(self, part: dict[str, Any], param: str) -> FileRef:
        if _one_of(part, ("image_url", "file_id"), param) == "file_id":
            return self.by_id(part["file_id"], f"{param}.file_id")
        url = part["image_url"]
        url = url.get("url") if isinstance(url, dict) else url
        return self._inline(url, None, f"{param}.image_url", bare=False)

    def check_count(self, count: int, param: str) -> None:
        if count > self._limits.attachments:
            message = f"A message can have at most {self._limits.attachments} attachments."
            raise ApiError(400, "too_many_attachments", message, param)

    def _inline(self, value: Any, filename: str | None, param: str, *, bare: bool) -> FileRef:
        file = value if isinstance(value, InlineFile) else required(value, str, param, INVALID)
        if isinstance(file, InlineFile) and len(file.raw) > 2 * self._limits.attachment_bytes + PIECE_SIZE:
            raise too_large(self._limits, param)
        try:
            text = _text(file)
            declared, start = _read_head(text, param, bare=bare)
            size = self._size(_Base64(text, start), param)
        except ValueError as error:
            raise ApiError(400, INVALID, f"`{param}` is not valid base64: {error}.", param) from None
        kind = media_type(declared, filename or "")
        name = checked_filename(filename, param) if filename else default_name(kind)
        ref = FileRef(new_id(), name, kind, size, inline=True)
        self.inline[ref.id] = _Base64(file, start)
        return ref

    def _size(self, data: Iterable[bytes], param: str) -> int:
        size = 0
        for chunk in data:
            size += len(chunk)
            if size > self._limits.attachment_bytes:
                raise too_large(self._limits, param)
        if not size:
            raise ApiError(400, INVALID, f"`{param}` holds no data.", param)
        return size


@dataclass(frozen=True, slots=True)
class _Base64:
    """A file's chunks. They are decoded once to be checked and again to be stored, so that none is held."""

    file: str | InlineFile
    start: int

    def __iter__(self) -> Iterator[bytes]:
        text, rest, chunk = _text(self.file), b"", b""
        for at in range(self.start, len(text), CHUNK_CHARACTERS):
            if chunk:
                yield chunk
            rest += text[at : at + CHUNK_CHARACTERS].encode("ascii").translate(_URL_SAFE, b" \t\r\n")
            # The last group waits for the next chunk, so padding is only ever accepted at the very end.
            whole = max(len(rest) - 1, 0) // 4 * 4
            if rest.find(b"=", 0, whole) >= 0:
                raise ValueError("padding before the end")
            rest, chunk = rest[whole:], binascii.a2b_base64(rest[:whole], strict_mode=True)
        yield chunk + binascii.a2b_base64(rest + b"=" * (-len(rest) % 4), strict_mode=True)


def _text(file: str | InlineFile) -> str:
    return file.text() if isinstance(file, InlineFile) else file


def _read_head(text: str, param: str, *, bare: bool) -> tuple[str | None, int]:
    """The declared media type, and where the base64 starts."""
    if head := _DATA_URL.match(text):
        declared, *options = (option.strip().lower() for option in head[1].split(";"))
        if "base64" not in options:
            raise ApiError(400, INVALID, f"`{param}` must be in base64: data:TYPE;base64,DATA.", param)
        return declared, head.end()
    if _URL.match(text) or not bare:
        raise _remote(param)
    return None, 0


def too_large(limits: Limits, param: str) -> ApiError:
    message = f"A file can be at most {limits.attachment_bytes} bytes. Send a smaller one."
    return ApiError(413, "attachment_too_large", message, param)


def checked_filename(filename: str, param: str) -> str:
    if "\0" in filename or len(filename) > FILENAME_CHARACTERS:
        message = f"A file's name can have at most {FILENAME_CHARACTERS} characters, and no NUL."
        raise ApiError(400, INVALID, message, param)
    return filename


def _one_of(part: dict[str, Any], sources: tuple[str, ...], param: str) -> str:
    given = [source for source in sources if part.get(source) is not None]
    if len(given) != 1:
        raise ApiError(400, INVALID, f"`{param}` needs exactly one of `{sources[0]}` and `file_id`.", param)
    return given[0]


def _remote(param: str) -> ApiError:
    message = (
        f"URLs are not fetched. Send `{param}` as a base64 data URL, or upload it and send its `file_id`."
    )
    return ApiError(400, INVALID, message, param)
