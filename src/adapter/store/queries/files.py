"""Files, in chunks. One is `staged` while its chunks arrive, and belongs to nobody until it is kept."""

from collections.abc import Collection, Iterable

import msgspec
from sqlalchemy import bindparam, exists, select

from adapter.model.request import Caller
from adapter.model.transcript import FileRef, ThreadMessage
from adapter.store.records import ResponseRef
from adapter.store.schema.tables import file_chunks, file_uses, files
from adapter.store.sql import Script, Sql, Step, Transaction, update

STAGED, UPLOADED, INLINE = "staged", "uploaded", "inline"
CHUNK_BYTES = 384 * 1024


class File(msgspec.Struct, frozen=True):
    id: str
    key_name: str
    end_user: str
    state: str
    purpose: str
    filename: str
    media_type: str
    size: int
    created_at: float

    @property
    def ref(self) -> FileRef:
        return FileRef(self.id, self.filename, self.media_type, self.size, self.state == INLINE)


_THIS_FILE = files.c.id == bindparam("file")
_ITS_CHUNKS = file_chunks.c.file_id == bindparam("file")
UNUSED = ~exists().where(file_uses.c.file_id == files.c.id)

_NEW = Sql(files.insert())
_NEW_CHUNK = Sql(file_chunks.insert())
_KEPT = ("key_name", "end_user", "state", "purpose", "filename", "media_type", "size")
_KEEP = Sql(update(files, *_KEPT).where(_THIS_FILE, files.c.state == STAGED))
_KEEP_UPLOAD = Sql(update(files, *_KEPT, "created_at").where(_THIS_FILE, files.c.state == STAGED))
_GET = Sql(select(files).where(_THIS_FILE))
_CHUNK = Sql(select(file_chunks.c.data).where(_ITS_CHUNKS, file_chunks.c.position == bindparam("position")))
_DELETE = Sql(files.delete().where(_THIS_FILE))
_DELETE_STAGED = Sql(files.delete().where(_THIS_FILE, files.c.state == STAGED))
_DELETE_UNUSED_INLINE = Sql(files.delete().where(_THIS_FILE, files.c.state == INLINE, UNUSED))
_DELETE_UNUSED_INLINE_CHUNKS = Sql(
    file_chunks.delete().where(_ITS_CHUNKS, exists().where(_THIS_FILE, files.c.state == INLINE, UNUSED))
)
_HOLD = Sql(update(files, state=files.c.state).where(_THIS_FILE))
_DELETE_CHUNKS = Sql(file_chunks.delete().where(_ITS_CHUNKS))
_USE = Sql(file_uses.insert())
_STOP_USING = Sql(
    file_uses.delete().where(
        file_uses.c.response_id == bindparam("response"), file_uses.c.file_id == bindparam("file")
    )
)


def stage(tx: Transaction, file_id: str, position: int, data: bytes, now: float) -> None:
    if position == 0:
        tx.run(_NEW, **msgspec.structs.asdict(File(file_id, "", "", STAGED, "", "", "", 0, now)))
    tx.run(_NEW_CHUNK, file_id=file_id, position=position, data=data)


def keep(tx: Transaction, file: File) -> bool:
    """Gives a staged file its owner. False if it is not staged."""
    return tx.run(_KEEP_UPLOAD, **_keep(file).values, created_at=file.created_at) > 0


def _keep(file: File) -> Step:
    return _KEEP.step(file=file.id, **{name: getattr(file, name) for name in _KEPT})


def discard(tx: Transaction, file_id: str) -> None:
    """Removes a file if it was never kept."""
    if tx.run(_DELETE_STAGED, file=file_id):
        tx.run(_DELETE_CHUNKS, file=file_id)


def delete(tx: Transaction, file_id: str) -> None:
    tx.run(_DELETE, file=file_id)
    tx.run(_DELETE_CHUNKS, file=file_id)


def use(place: ResponseRef, held: Collection[FileRef]) -> Script:
    """Records that a response holds these files, and keeps those that came inline or that its agent made."""
    owner = (place.key_name, place.end_user)
    inline = (
        File(ref.id, *owner, INLINE, "user_data", ref.filename, ref.media_type, ref.size, 0)
        for ref in held
        if ref.inline
    )
    return [*map(_keep, inline), *(_USE.step(response_id=place.id, file_id=ref.id) for ref in held)]


def stop_using(response_id: str, file_id: str) -> list[Step]:
    """Steps to run in order. An inline file goes with the last message that holds it."""
    return [
        _HOLD.step(file=file_id),  # or two deletes could each see that the other still uses it
        _STOP_USING.step(response=response_id, file=file_id),
        _DELETE_UNUSED_INLINE_CHUNKS.step(file=file_id),
        _DELETE_UNUSED_INLINE.step(file=file_id),
    ]


def refs(messages: Iterable[ThreadMessage]) -> dict[str, FileRef]:
    return {file.id: file for message in messages for file in message.files}


def readable(tx: Transaction, file_ids: Iterable[str], caller: Caller) -> dict[str, File]:
    found = (File(*row) for file_id in file_ids for row in tx.rows(_GET, file=file_id))
    return {file.id: file for file in found if (file.key_name, file.end_user) == (caller.key, caller.bucket)}


def chunk(tx: Transaction, file_id: str, position: int) -> bytes | None:
    row = tx.row(_CHUNK, file=file_id, position=position)
    return row[0] if row else None


def uploads(
    tx: Transaction, caller: Caller, *, purpose: str | None, after: str | None, newest_first: bool, limit: int
) -> list[File]:
    query = select(files).where(
        files.c.key_name == caller.key, files.c.end_user == caller.bucket, files.c.state == UPLOADED
    )
    if purpose:
        query = query.where(files.c.purpose == purpose)
    if after:
        query = query.where(files.c.id < after if newest_first else files.c.id > after)
    query = query.order_by(files.c.id.desc() if newest_first else files.c.id).limit(limit)
    return [File(*row) for row in tx.rows(query)]
