"""A bearer token in a file that something else rewrites."""

import codecs
import math
import re

from adapter.config.auth import FileAuth
from adapter.engines.errors import NoCredentials
from adapter.engines.transport.credentials.source import TOKEN_BYTES, BearerSource, Credential, bearer

_SCHEME = re.compile(r"\Abearer +", re.IGNORECASE)
# Room for the longest token in UTF-16, with white space around it.
_FILE_BYTES = 4 * TOKEN_BYTES


class FileSource(BearerSource):
    asked_every_time = True

    def __init__(self, auth: FileAuth) -> None:
        super().__init__(auth.header)
        self._path = auth.path

    async def fetch(self) -> Credential[str]:
        return await self._off_loop(self._read)

    def _read(self) -> Credential[str]:
        if not self._path.is_file():  # opening a pipe could wait for ever
            raise NoCredentials(f"there is no file {self._path}")
        with self._path.open("rb") as file:
            data = file.read(_FILE_BYTES)
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell writes
        text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
        return bearer(_SCHEME.sub("", text.strip()), math.inf)
