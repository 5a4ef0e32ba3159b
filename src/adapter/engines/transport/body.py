"""Request bodies that stream attachments from the store, so that files never sit whole in memory."""

import asyncio
import base64
import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.json import encode

from adapter.model.pieces import LongText, json_around
from adapter.model.turn import Attachment


class Base64:
    """Put one anywhere in a JSON body: it is sent as a string that holds the file in base64."""

    __slots__ = ("attachment", "prefix")

    def __init__(self, attachment: Attachment, *, data_url: bool = False) -> None:
        self.attachment = attachment
        self.prefix = f"data:{attachment.media_type};base64," if data_url else ""

    @property
    def size(self) -> int:
        return (self.attachment.size + 2) // 3 * 4

    async def chunks(self) -> AsyncIterator[bytes]:
        rest = b""
        async for chunk in self.attachment.chunks():
            chunk = rest + chunk
            whole = len(chunk) - len(chunk) % 3
            rest = chunk[whole:]
            yield base64.b64encode(chunk[:whole])
        yield base64.b64encode(rest)


@dataclass(frozen=True, slots=True)
class Multipart:
    """A form: (field name, text or file) in order."""

    fields: Sequence[tuple[str, str | Attachment]]


@dataclass(frozen=True, slots=True)
class Body:
    content_type: str
    pieces: list[bytes | Base64 | Attachment]

    @property
    def size(self) -> int:
        return sum(len(piece) if isinstance(piece, bytes) else piece.size for piece in self.pieces)

    async def chunks(self) -> AsyncIterator[bytes]:
        for piece in self.pieces:
            if isinstance(piece, bytes):
                yield piece
                await asyncio.sleep(0)  # a socket that takes all it is given never makes the writer wait
            else:
                async for chunk in piece.chunks():
                    yield chunk

    def outline(self) -> str:
        """The body as text, with each file's size in place of its bytes."""
        return "".join(
            piece.decode() if isinstance(piece, bytes) else f"<{piece.size} bytes>" for piece in self.pieces
        )


def json_body(value: Any) -> Body:
    pieces: list[bytes | Base64 | Attachment] = []
    for each in json_around(value):
        if type(each) is bytes:
            pieces.append(each)
        elif isinstance(each, LongText):
            pieces += each.encoded()
        elif isinstance(each, Base64):
            pieces += (encode(each.prefix)[1:-1], each)
        else:
            raise NotImplementedError(f"{type(each).__name__} cannot be sent as JSON")
    return Body("application/json", pieces)


_FORM_ESCAPES = str.maketrans({'"': "%22", "\r": "%0D", "\n": "%0A", "\\": "%5C", "\0": "%00"})


def multipart_body(form: Multipart) -> Body:
    boundary = secrets.token_hex(16)
    pieces: list[bytes | Base64 | Attachment] = []
    for name, value in form.fields:
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{name.translate(_FORM_ESCAPES)}"'
        if isinstance(value, str):
            pieces.append(f"{head}\r\n\r\n{value}\r\n".encode())
        else:
            head += f'; filename="{value.filename.translate(_FORM_ESCAPES)}"'
            pieces += (f"{head}\r\nContent-Type: {value.media_type}\r\n\r\n".encode(), value, b"\r\n")
    pieces.append(f"--{boundary}--\r\n".encode())
    return Body(f"multipart/form-data; boundary={boundary}", pieces)
