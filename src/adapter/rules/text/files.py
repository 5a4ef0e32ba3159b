"""The text of a file, read so that its other bytes are written back as they were."""

import contextlib
import json
import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from adapter.model.transcript import FileRef

# An edit could break these even where their bytes read as text.
_NO_TEXT = re.compile(r"image/(?!svg)|audio/|video/|font/|application/(?:pdf|zip|gzip|x-tar|vnd\.openxml)")


class FileText(NamedTuple):
    text: str
    encoding: str

    def data(self) -> bytes:
        return self.text.encode(self.encoding, errors="replace")


def may_be_text(file: FileRef) -> bool:
    return not _NO_TEXT.match(file.media_type)


def file_text(file: FileRef, data: bytes) -> FileText | None:
    """None for a file that is no text.

    Nothing is guessed from the words, since a wrong guess hides a match. Any encoding but Unicode's has its
    digits and Latin letters where Latin-1 has them, and that takes any bytes.
    """
    for encoding in (json.detect_encoding(data), "cp1252", "latin-1") if may_be_text(file) else ():
        with contextlib.suppress(UnicodeDecodeError):
            text = data.decode(encoding)
            is_text = file.media_type.startswith("text/") or "\0" not in text
            return FileText(text, encoding) if is_text else None
    return None


def changed_file(file: FileRef, data: bytes, change: Callable[[str], str]) -> tuple[FileRef, bytes]:
    """The file with its name and its text changed. It is the same object if neither differs."""
    name, old = change(file.filename), file_text(file, data)
    if old and (text := change(old.text)) != old.text:
        data = old._replace(text=text).data()
    elif name == file.filename:
        return file, data
    return replace(file, filename=name, size=len(data)), data
