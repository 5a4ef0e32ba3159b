"""The stages before and after the rules that let them read and change a turn's text files."""

import asyncio
from sys import getsizeof
from typing import NamedTuple

from msgspec.structs import replace

from adapter.model.ids import new_id
from adapter.model.transcript import FileRef
from adapter.rules.rule import Rule
from adapter.rules.text.files import FileText, file_text, may_be_text
from adapter.rules.text.redaction import BRIEF_CHARACTERS
from adapter.store.database import Database
from adapter.store.queries.files import chunks_of
from adapter.turns.running.history import attachment
from adapter.turns.stage import Draft, Stage

# Its bytes, its text, and that text's next form.
COPIES = 3


class _Read(NamedTuple):
    texts: dict[str, FileText]
    reserved_before: int


class ReadTextFiles(Stage):
    """Also says whether the draft is too much for the event loop, with its files and under these rules."""

    def __init__(self, rules: list[Rule], db: Database) -> None:
        self._rules = rules
        self._db = db
        self._redacts = any(rule.redaction for rule in rules)

    async def consult(self, draft: Draft) -> None:
        draft.is_large |= self._redacts and draft.text_bytes > BRIEF_CHARACTERS
        files = {file.id: file for file in draft.files if may_be_text(file)}
        if not (files and any(rule.covers_turn(draft) for rule in self._rules)):
            return
        reservation = draft.request.reservation
        before = draft.known[_Read].reserved_before if _Read in draft.known else reservation.part("request")
        read = draft.known[_Read] = _Read({}, before)
        kept = 0
        for file in files.values():
            reservation.set("request", before + kept + COPIES * file.size)
            if text := await asyncio.to_thread(file_text, file, await self._data(draft, file)):
                read.texts[file.id] = text
                kept += COPIES * getsizeof(text.text)
        reservation.set("request", before + kept)
        draft.file_texts = {file_id: each.text for file_id, each in read.texts.items()}
        draft.is_large |= bool(kept)

    async def _data(self, draft: Draft, file: FileRef) -> bytes:
        if (chunks := draft.request.inline_files.get(file.id)) is None:
            return await attachment(self._db, file).read()
        return await asyncio.to_thread(b"".join, chunks)


class WriteTextFiles(Stage):
    """Gives the turn an inline copy of each file whose text has changed. An upload stays as it was sent."""

    def apply(self, draft: Draft) -> None:
        if (read := draft.known.pop(_Read, None)) is None:
            return
        request, texts, draft.file_texts = draft.request, draft.file_texts, {}
        copies = {
            file_id: (file_id if file_id in request.inline_files else new_id(), old._replace(text=new).data())
            for file_id, old in read.texts.items()
            if (new := texts[file_id]) != old.text
        }

        def copied(files: tuple[FileRef, ...]) -> tuple[FileRef, ...]:
            return tuple(_copy(file, *copies[file.id]) if file.id in copies else file for file in files)

        draft.attachments = copied(draft.attachments)
        draft.history = [replace(said, files=copied(said.files)) for said in draft.history]
        inline = {copy_id: list(chunks_of(data)) for copy_id, data in copies.values()}
        draft.request = replace(request, inline_files={**request.inline_files, **inline})
        size = read.reserved_before + sum(len(data) for _, data in copies.values())
        request.reservation.set("request", size, always=True)


def _copy(file: FileRef, copy_id: str, data: bytes) -> FileRef:
    return replace(file, id=copy_id, size=len(data), inline=True, copy_of=file.likeness)
