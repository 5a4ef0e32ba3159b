"""Files, in chunks. One is `staged` while its chunks arrive, and is listed for removal until it is kept."""

import time
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import msgspec
from sqlalchemy import bindparam, exists, select

from adapter.model.request import Caller
from adapter.model.transcript import FileRef, ThreadMessage
from adapter.store.queries import responses
from adapter.store.records import DELETED, ResponseRef, Thread
from adapter.store.removal import backlog
from adapter.store.removal.backlog import Job, Key, Kind, Owner
from adapter.store.schema.tables import file_chunks, file_uses, files
from adapter.store.sql import Script, Sql, Step, Transaction, update

STAGED, UPLOADED, INLINE = "staged", "uploaded", "inline"
SYSTEM = "system"
"""The purpose of an inline file that holds system messages. To callers and quotas it is no file."""
KEPT = (UPLOADED, INLINE)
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


class Staging(msgspec.Struct, frozen=True):
    """Whose file is arriving, and who is to keep it."""

    key_name: str
    end_user: str
    safety_identifier: str | None
    keeper: str
    """A running response, or a process. The file goes if that ends and has not kept it."""

    @classmethod
    def of_thread(cls, thread: Thread, keeper: str) -> "Staging":
        return cls(thread.key_name, thread.end_user, thread.safety_identifier, keeper)


_THIS_FILE = files.c.id == bindparam("file")
_ITS_CHUNKS = file_chunks.c.file_id == bindparam("file")
UNUSED = ~exists().where(file_uses.c.file_id == files.c.id)

_NEW = Sql(files.insert())
_NEW_CHUNK = Sql(file_chunks.insert())
_DETAILS = ("key_name", "end_user", "state", "purpose", "filename", "media_type", "size")
_KEEP = Sql(update(files, *_DETAILS).where(_THIS_FILE, files.c.state == STAGED))
_KEEP_UPLOAD = Sql(update(files, *_DETAILS, "created_at").where(_THIS_FILE, files.c.state == STAGED))
_GET = Sql(select(files).where(_THIS_FILE))
_CHUNK = Sql(select(file_chunks.c.data).where(_ITS_CHUNKS, file_chunks.c.position == bindparam("position")))
_DELETE_UNKEPT = Sql(files.delete().where(_THIS_FILE, files.c.state != UPLOADED, files.c.state != INLINE))
_HOLD_STAGED = Sql(update(files, state=STAGED).where(_THIS_FILE, files.c.state == STAGED))
_USERS = Sql(select(file_uses.c.response_id).where(file_uses.c.file_id == bindparam("file")))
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


def stage(tx: Transaction, staging: Staging, file_id: str, position: int, data: bytes) -> None:
    """Stores a chunk, unless the file has been removed meanwhile."""
    if position == 0:
        key, user = staging.key_name, staging.end_user
        tx.run(_NEW, **msgspec.structs.asdict(File(file_id, key, user, STAGED, "", "", "", 0, time.time())))
        owner = Owner.of(key, user, staging.safety_identifier)
        tx.run_all([backlog.add(Kind.FILE, file_id, owner, waits_for=staging.keeper)])
    elif not tx.run(_HOLD_STAGED, file=file_id):
        return
    tx.run(_NEW_CHUNK, file_id=file_id, position=position, data=data)


def keep(tx: Transaction, file: File) -> bool:
    """Makes a staged file an upload. False if it is not staged."""
    is_kept = tx.run(_KEEP_UPLOAD, **_keep(file).values, created_at=file.created_at) > 0
    if is_kept:
        tx.run_all([backlog.call_off(Kind.FILE, file.id)])
    return is_kept


def _keep(file: File) -> Step:
    return _KEEP.step(file=file.id, **{name: getattr(file, name) for name in _DETAILS})


def hide(tx: Transaction, *conditions: Any, limit: int) -> list[Key]:
    """Takes files from every read, and lists their removal."""
    batch = select(files.c.id).where(files.c.state != DELETED, *conditions).limit(limit)
    hiding = update(files, state=DELETED, filename="", size=0).where(files.c.id.in_(batch))
    found = tx.rows(hiding.returning(files.c.id, files.c.key_name, files.c.end_user))
    tx.run_all(backlog.add(Kind.FILE, file_id, Owner.of(key, user)) for file_id, key, user in found)
    return [Key(Kind.FILE, file_id) for file_id, *_ in found]


def hide_one(tx: Transaction, file_id: str) -> list[Key]:
    return hide(tx, files.c.id == file_id, limit=1)


def remove_unkept(tx: Transaction, job: Job) -> None:
    if tx.run(_DELETE_UNKEPT, file=job.subject):
        tx.run(_DELETE_CHUNKS, file=job.subject)
    backlog.note(tx, [backlog.done(job)])


def use(place: ResponseRef, held: Collection[FileRef], purpose: str = "user_data") -> Script:
    """Records that a response holds these files, and keeps those that came inline or that its agent made."""
    owner = (place.key_name, place.end_user)
    inline = (
        File(ref.id, *owner, INLINE, purpose, ref.filename, ref.media_type, ref.size, 0)
        for ref in held
        if ref.inline
    )
    return [
        *map(_keep, inline),
        *(backlog.call_off(Kind.FILE, ref.id) for ref in held if ref.inline),
        *(_USE.step(response_id=place.id, file_id=ref.id) for ref in held),
    ]


def put(place: ResponseRef, file_id: str, data: bytes, purpose: str) -> Script:
    """Stores an inline file of one chunk, with no staging."""
    file = File(file_id, place.key_name, place.end_user, INLINE, purpose, "", "", len(data), time.time())
    return [
        _NEW.step(**msgspec.structs.asdict(file)),
        _NEW_CHUNK.step(file_id=file_id, position=0, data=data),
    ]


def chunks_of(data: bytes) -> Iterator[bytes]:
    return (data[at : at + CHUNK_BYTES] for at in range(0, len(data) or 1, CHUNK_BYTES))


def stop_using(response_id: str, file_id: str) -> list[Step]:
    """Takes a file from a response, in steps to run in order. An inline one goes with its last message."""
    return [
        _HOLD.step(file=file_id),  # or two deletes could each see that the other still uses it
        _STOP_USING.step(response=response_id, file=file_id),
        _DELETE_UNUSED_INLINE_CHUNKS.step(file=file_id),
        _DELETE_UNUSED_INLINE.step(file=file_id),
    ]


def refs(messages: Iterable[ThreadMessage]) -> dict[str, FileRef]:
    return {file.id: file for message in messages for file in message.files}


def readable(tx: Transaction, file_ids: Iterable[str], caller: Caller) -> dict[str, File]:
    found = filter(None, (visible(tx, file_id) for file_id in file_ids))
    return {file.id: file for file in found if (file.key_name, file.end_user) == (caller.key, caller.bucket)}


def visible(tx: Transaction, file_id: str) -> File | None:
    """Whoever it belongs to. An inline file is hidden with the last message that holds it."""
    row = tx.row(_GET, file=file_id)
    file = File(*row) if row else None
    if file and file.state == INLINE and file.purpose != SYSTEM:
        holders = tx.rows(_USERS, file=file_id)
        return file if any(_still_holds(tx, response_id, file_id) for (response_id,) in holders) else None
    return file if file and file.state == UPLOADED else None


def _still_holds(tx: Transaction, response_id: str, file_id: str) -> bool:
    place = responses.place(tx, response_id)
    if place is None or place.hidden == DELETED:
        return False
    return place.status != DELETED or file_id in refs(responses.messages(tx, response_id).seeds)


def chunk(tx: Transaction, file_id: str, position: int) -> bytes | None:
    return tx.value(_CHUNK, file=file_id, position=position)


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
