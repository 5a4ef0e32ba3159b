"""Writes an export. It holds one response, or one chunk of a file, in memory at a time."""

import contextlib
import datetime
import mimetypes
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import msgspec

from adapter.store.export import reading
from adapter.store.queries import files
from adapter.store.queries.files import File
from adapter.store.queries.person import Person
from adapter.store.sql import Transaction

_EXTENSIONS = mimetypes.MimeTypes()  # Python's own table, and not this machine's


@dataclass(slots=True)
class Counts:
    threads: int = 0
    responses: int = 0
    files: int = 0


class Export:
    def __init__(self, tx: Transaction, person: Person, progress: Callable[[int, int], None]) -> None:
        """`progress` is told how many responses and files of how many are written."""
        self._counts = Counts()
        self._tx = tx
        self._person = person
        self._progress = progress
        self._total = reading.size(tx, person)
        self._held_elsewhere: set[str] = set()

    def write(self, out: IO[bytes]) -> Counts:
        tx, person = self._tx, self._person
        with zipfile.ZipFile(out, "w") as archive:
            with _entry(archive, "threads.json") as into:
                self._write_threads(into)
            self._write_files(archive)
            for name, values in (
                ("usage.json", reading.usage_of(tx, person)),
                ("idempotency_keys.json", reading.idempotency_keys_of(tx, person)),
            ):
                with _entry(archive, name) as into:
                    _write_list(into, values)
            now = datetime.datetime.now(datetime.UTC).replace(microsecond=0)
            about = {"key": person.key, "user": person.user, "exported_at": now}
            with _entry(archive, "export.json") as into:
                into.write(_json(about | msgspec.to_builtins(self._counts)) + b"\n")
        return self._counts

    def _write_threads(self, into: IO[bytes]) -> None:
        into.write(b"[")
        for thread in reading.threads_of(self._tx, self._person):
            head = _json(reading.thread_json(self._tx, thread)).removesuffix(b"\n}")
            into.write(b"," * bool(self._counts.threads) + b"\n" + head + b',\n  "responses": ')
            is_shared = thread.end_user != self._person.user
            _write_list(into, self._responses(reading.own_responses(self._tx, thread), is_shared=is_shared))
            into.write(b"}")
            self._counts.threads += 1
        into.write(b"\n]\n")

    def _responses(self, response_ids: list[str], *, is_shared: bool) -> Iterator[Any]:
        for response_id in response_ids:
            if found := reading.response_json(self._tx, response_id):
                self._held_elsewhere.update(found[1] if is_shared else ())
                self._counts.responses += 1
                self._advance()
                yield found[0]

    def _write_files(self, archive: zipfile.ZipFile) -> None:
        """Writes the files. Their list waits in a file of its own, since a zip takes one entry at a time."""
        with tempfile.TemporaryFile() as listing:
            found = reading.files_of(self._tx, self._person, self._held_elsewhere)
            _write_list(listing, (self._write_file(archive, file) for file in found))
            listing.seek(0)
            with _entry(archive, "files.json") as into:
                into.writelines(listing)

    def _write_file(self, archive: zipfile.ZipFile, file: File) -> reading.Json:
        """Writes a file, at a path that is made of our id and a known extension, and never of its name."""
        path = f"files/{file.id}{_EXTENSIONS.guess_extension(file.media_type) or ''}"
        position = size = 0
        with _entry(archive, path) as into:
            while size < file.size and (chunk := files.chunk(self._tx, file.id, position)) is not None:
                position, size = position + 1, size + into.write(chunk)
        self._counts.files += 1
        self._advance()
        return reading.file_json(file, path) | ({"deleted_meanwhile": True} if size < file.size else {})

    def _advance(self) -> None:
        done = self._counts.responses + self._counts.files
        self._progress(done, max(done, self._total))


@contextlib.contextmanager
def _entry(archive: zipfile.ZipFile, path: str) -> Iterator[IO[bytes]]:
    info = zipfile.ZipInfo(path, time.localtime()[:6])
    info.compress_type, info.external_attr = zipfile.ZIP_DEFLATED, 0o600 << 16
    with archive.open(info, "w", force_zip64=True) as into:
        yield into


def _write_list(into: IO[bytes], values: Iterable[Any]) -> None:
    into.write(b"[")
    for number, value in enumerate(values):
        into.write(b",\n" if number else b"\n")
        into.write(_json(value))
    into.write(b"\n]\n")


def _json(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value))
