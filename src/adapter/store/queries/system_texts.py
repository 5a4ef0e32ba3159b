"""A thread's system messages. Long ones are stored once, as a file that each turn which sent them holds."""

import codecs

import msgspec
from sqlalchemy import bindparam, select

from adapter.model.ids import new_id
from adapter.model.pieces import joined
from adapter.model.transcript import FileRef
from adapter.store.queries import files
from adapter.store.records import Context, ResponseRef, SystemText
from adapter.store.schema.tables import file_chunks
from adapter.store.sql import Script, Sql, Transaction

# Up to this many characters take about as much in each row as their file's id and its rows would.
SHORT_CHARACTERS = 512

_CHUNKS = Sql(
    select(file_chunks.c.data)
    .where(file_chunks.c.file_id == bindparam("file"))
    .order_by(file_chunks.c.position)
)


class NewSystem(msgspec.Struct, frozen=True):
    """The system messages that a turn adds to its thread."""

    text: SystemText
    data: bytes = b""
    """The bytes of its file, unless that is stored already."""

    @classmethod
    def of(cls, response_id: str, text: str) -> "NewSystem":
        if len(text) <= SHORT_CHARACTERS:
            return cls(SystemText(response_id, text))
        return cls(SystemText(response_id, file=new_id(), size=len(data := text.encode())), data)

    @property
    def needs_staging(self) -> bool:
        return len(self.data) > files.CHUNK_BYTES

    def keep(self, place: ResponseRef) -> Script:
        """The claim's steps. The file goes with the last response that holds it."""
        if not self.text.file:
            return []
        file = FileRef(self.text.file, size=self.text.size, inline=self.needs_staging)
        new = files.put(place, file.id, self.data, files.SYSTEM) if self.data and not file.inline else []
        return new + files.use(place, [file], files.SYSTEM)


def read(tx: Transaction, context: Context) -> str:
    texts = (_from_file(tx, text) if text.file else text.text for text in context.system_texts)
    return context.system or "\n\n".join(filter(None, texts))


def _from_file(tx: Transaction, text: SystemText) -> str:
    """Reads a long system text. It is empty if a delete has just taken it, and the turn then plans again."""
    fetch = tx.large_rows if text.size > files.CHUNK_BYTES else tx.rows
    return joined(list(codecs.iterdecode((data for (data,) in fetch(_CHUNKS, file=text.file)), "utf-8")))
