"""OpenAI's files routes."""

import functools
import time
from typing import cast, get_args
from urllib.parse import quote

from adapter.api.call import Call
from adapter.api.query import invalid
from adapter.api.routes.upload import PASSING_BYTES, Upload
from adapter.model.errors import not_found
from adapter.model.ids import container_id, parse_uuid
from adapter.store import saving
from adapter.store.errors import StoreError
from adapter.store.queries import files
from adapter.store.queries.files import File
from adapter.turns.background import until_stored
from adapter.turns.running.history import attachment
from adapter.wire.shapes import Deleted, FileObject, Files, Purpose

PURPOSES = get_args(Purpose)
MOST_LISTED = 10_000


async def upload(call: Call) -> None:
    form, db, kept = Upload(call), call.services.db, False
    try:
        await form.read()
        caller, purpose = call.caller(form.fields.get("user")), form.fields.get("purpose") or PURPOSES[0]
        if purpose not in PURPOSES:
            raise invalid("purpose", " or ".join(PURPOSES))
        await form.allowance.finish(caller.key, caller.bucket, form.size)
        details = (purpose, form.filename, form.media_type, form.size, time.time())
        file = File(form.id, caller.key, caller.bucket, files.UPLOADED, *details)
        if not (kept := await db.write(files.keep, file)):
            raise StoreError("the upload was erased before it ended")
    finally:
        form.allowance.release()
        if form.chunks_stored and not kept:
            call.services.background.start(
                until_stored(functools.partial(saving.discard_files, db, [form.id]))
            )
    await call.json(_file_object(file))


async def list_files(call: Call) -> None:
    query = call.query
    limit, after, purpose = query.limit(MOST_LISTED, MOST_LISTED), query.text("after"), query.text("purpose")
    if after and not (after := parse_uuid(after, "file-")):
        raise invalid("after", "the id of a file from an earlier page")
    found = []
    if purpose is None or purpose in PURPOSES:
        found = await call.services.db.read(
            files.uploads,
            call.caller(),
            purpose=purpose,
            after=after,
            newest_first=query.newest_first(),
            limit=limit + 1,
        )
    await call.json(Files.of([_file_object(file) for file in found], limit))


async def retrieve(call: Call) -> None:
    await call.json(_file_object(await _file(call)))


async def content(call: Call) -> None:
    await download(call, await _file(call))


async def content_in_container(call: Call) -> None:
    """Where a `container_file_citation` points."""
    file = await _file(call)
    if call.path_param("container_id") != container_id(file.id):
        raise not_found("file")
    await download(call, file)


async def download(call: Call, file: File) -> None:
    call.reserve(min(file.size, PASSING_BYTES))
    # A browser must never run a caller's file as a page of this origin.
    call.reply_headers |= {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(file.filename, safe='')}",
        "content-security-policy": "sandbox",
        "x-content-type-options": "nosniff",
    }
    await call.start(file.media_type, length=file.size)
    async for chunk in attachment(call.services.db, file.ref).chunks():
        await call.write(chunk, more=True)
    await call.write(b"")


async def delete(call: Call) -> None:
    file = await _file(call)
    await call.services.remover.finish(await call.services.db.write(files.hide_one, file.id))
    await call.json(Deleted(file.id, "file"))


async def _file(call: Call) -> File:
    file_id, caller = parse_uuid(call.path_param("file_id"), "file-"), call.caller()
    found = await call.services.db.peek(files.readable, [file_id], caller) if file_id else {}
    if not found:
        raise not_found("file")
    return found.popitem()[1]


def _file_object(file: File) -> FileObject:
    return FileObject(file.id, file.size, int(file.created_at), file.filename, cast(Purpose, file.purpose))
