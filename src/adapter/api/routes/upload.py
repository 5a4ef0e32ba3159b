"""Reads an upload's form, passing the file to the store as it arrives."""

import re
from urllib.parse import unquote

import multipart

from adapter.api.call import Call
from adapter.model.errors import ApiError
from adapter.model.file_types import media_type
from adapter.model.ids import new_id
from adapter.store.queries import files
from adapter.store.queries.files import CHUNK_BYTES
from adapter.wire.reading.attachments import checked_filename, too_large

FIELD_BYTES = 4096
FIELDS = 32
# Of a file that passes between a client and the store, so much is in memory at once.
PASSING_BYTES = 2 * CHUNK_BYTES
# More than a form can hold beside its file.
FORM_BYTES = FIELDS * 4 * FIELD_BYTES
_UTF8_FILENAME = re.compile(r""";\s*filename\*=utf-8''([^\s;"]+)$""", re.IGNORECASE)


class Upload:
    def __init__(self, call: Call) -> None:
        self.id = new_id()
        self.fields: dict[str, str] = {}
        self.filename = ""
        self.media_type = ""
        self.size = 0
        self.chunks_stored = 0
        self.allowance = call.services.loaded.allowance(self.id)
        self._call = call
        self._segment: multipart.MultipartSegment | None = None
        self._buffer = bytearray()

    async def read(self) -> None:
        kind, options = multipart.parse_options_header(self._call.headers.get("content-type", ""))
        if kind != "multipart/form-data":
            raise _invalid("The body must be multipart/form-data")
        await self._ask_leave()
        try:
            with multipart.PushMultipartParser(
                options.get("boundary", ""), max_segment_count=FIELDS
            ) as parser:
                async for chunk in self._call.chunks():
                    for event in parser.parse(chunk):
                        await self._take(event)
        except (multipart.MultipartError, UnicodeDecodeError) as error:
            raise _invalid(f"The form cannot be read ({error})") from None
        if not self.filename:
            raise _invalid("The form has no file")

    async def _ask_leave(self) -> None:
        """Applies the limits that need none of the body."""
        call, size = self._call, self._call.declared_size()
        call.reserve(min(size or PASSING_BYTES, PASSING_BYTES))
        user = call.grant.user or call.query.text("user") or None
        least = min(max(size - FORM_BYTES, 0), call.services.loaded.config.limits.attachment_bytes)
        await self.allowance.begin(call.grant.key, user, least)

    async def _take(self, event: multipart.MultipartSegment | bytes | bytearray | None) -> None:
        if isinstance(event, multipart.MultipartSegment):
            self._begin(event)
            return
        assert self._segment
        self._buffer += event or b""
        if self._segment.name == "file":
            await self._store(last=event is None)
        elif len(self._buffer) > FIELD_BYTES:
            raise _invalid(f"A field other than `file` can be at most {FIELD_BYTES} bytes")
        elif event is None:
            self.fields[self._segment.name or ""] = self._buffer.decode()
            self._buffer.clear()

    def _begin(self, segment: multipart.MultipartSegment) -> None:
        self._segment = segment
        if segment.name in self.fields or (segment.name == "file" and self.filename):
            raise _invalid("A field is given twice")
        if segment.header("content-transfer-encoding", "").lower() in ("base64", "quoted-printable"):
            raise _invalid("A part must hold its bytes as they are, with no Content-Transfer-Encoding")
        if segment.name == "file":
            self.filename = checked_filename(_filename(segment), "file")
            self.media_type = media_type(segment.content_type, self.filename)

    async def _store(self, *, last: bool) -> None:
        services = self._call.services
        limits = services.loaded.config.limits
        if self.size + len(self._buffer) > limits.attachment_bytes:
            raise too_large(limits, "file")
        if last or len(self._buffer) >= CHUNK_BYTES:
            self.allowance.arrived(self.size + len(self._buffer))
            position, data = self.chunks_stored, bytes(self._buffer)
            self.chunks_stored += 1
            self.size += len(data)
            self._buffer.clear()
            await services.db.write_bulk(files.stage, self._staging(), self.id, position, data)

    def _staging(self) -> files.Staging:
        """A `user` that comes after the file in the form is not known yet."""
        caller = self._call.caller(self.fields.get("user"))
        return files.Staging(caller.key, caller.bucket, None, self._call.services.db.runner_id)


def _filename(segment: multipart.MultipartSegment) -> str:
    """Reads a part's file name. .NET sends one beyond ASCII only as `filename*`."""
    extended = _UTF8_FILENAME.search(segment.header("content-disposition"))
    filename = unquote(extended[1], errors="strict") if extended else segment.filename
    if not filename:
        raise _invalid("`file` is text and not a file, as from curl's `-F file=NAME` without `@`")
    return filename


def _invalid(cause: str) -> ApiError:
    return ApiError(400, "invalid_upload", f"{cause}. Send a form with one `file` and a `purpose`.", "file")
