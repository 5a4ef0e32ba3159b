"""The text of a file, in whichever encoding it was saved."""

import re
from collections.abc import Callable
from typing import NamedTuple

import charset_normalizer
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


def text_of(file: FileRef, data: bytes) -> FileText | None:
    """None for a file that is no text. One that says it is gets read whatever its bytes are."""
    if not may_be_text(file):
        return None
    if found := charset_normalizer.from_bytes(data).best():
        is_utf8 = found.encoding in ("ascii", "utf_8")
        return FileText(str(found), ("utf_8_sig" if found.bom else "utf_8") if is_utf8 else found.encoding)
    return FileText(data.decode("latin-1"), "latin-1") if file.media_type.startswith("text/") else None


def changed_file(file: FileRef, data: bytes, change: Callable[[str], str]) -> tuple[FileRef, bytes]:
    """The file with its name and its text changed. It is the same object if neither differs."""
    name, old = change(file.filename), text_of(file, data)
    if old and (text := change(old.text)) != old.text:
        data = old._replace(text=text).data()
    elif name == file.filename:
        return file, data
    return replace(file, filename=name, size=len(data)), data
