"""The parts of a message or an artifact as text."""

from dataclasses import dataclass

from adapter.engines.answer.file_line import file_line
from adapter.engines.connectors.a2a.dialects import Dialect
from adapter.engines.connectors.a2a.servers import adk
from adapter.engines.connectors.a2a.shapes import Content, Part
from adapter.model.events import as_text


@dataclass(frozen=True, slots=True)
class Piece:
    text: str
    is_block: bool = False
    """Data and links stand on lines of their own."""


def pieces(content: Content, dialect: Dialect) -> list[Piece]:
    spoken = (part for part in content.parts or () if not (adk.is_step(part) or adk.is_thought(part)))
    return [piece for part in spoken if (piece := _piece(part, dialect)).text]


def joined(more: list[Piece], *, after: Piece | None = None, as_lines: bool = False) -> str:
    """Joins text parts. `as_lines` is for those that are whole, and not the chunks of one text."""
    texts = []
    for piece in more:
        if after and (after.is_block or piece.is_block):
            texts.append("\n\n")
        elif after and as_lines and not (after.text[-1].isspace() or piece.text[0].isspace()):
            texts.append("\n")
        texts.append(piece.text)
        after = piece
    return "".join(texts)


def words(message: Content) -> str:
    said = [Piece(part.text) for part in message.parts or () if part.text and not adk.is_thought(part)]
    return joined(said, as_lines=True)


def thought(content: Content) -> str:
    return "".join(part.text or "" for part in content.parts or () if adk.is_thought(part))


def _piece(part: Part, dialect: Dialect) -> Piece:
    if part.text is not None:
        return Piece(part.text)
    if part.data is not None:
        return Piece(as_text(dialect.incoming(part.data)), is_block=True)
    if not ((file := part.any_file) and file.is_link):
        return Piece("")
    return Piece(file_line(file.name or file.mime_type, file.uri), is_block=True)
