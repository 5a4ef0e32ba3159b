"""A request's body in gzip or zstd, decoded a bounded piece at a time."""

import sys
import zlib
from collections.abc import Iterator
from typing import Any

from adapter.model.errors import ApiError
from adapter.model.pieces import PIECE_SIZE

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

WINDOW_LOG = 23  # the 8 MiB that RFC 9659 allows zstd in HTTP
# Both formats can be a row of parts, and a part costs far more than its few bytes.
MOST_PARTS = 1024
_FIRST_BYTES = {"gzip": b"\x1f", "x-gzip": b"\x1f", "zstd": bytes([0x28, *range(0x50, 0x60)])}


class Decoder:
    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._parts = 0
        self._part = self._next_part()

    @staticmethod
    def reads(encoding: str, start: bytes) -> bool:
        """Whether a body begins as its encoding does. Some clients name one and send the body plain."""
        return start[0] in _FIRST_BYTES.get(encoding, b"")

    def feed(self, data: bytes) -> Iterator[bytes]:
        is_full = False
        while data or (is_full and not self._part.eof):
            if self._part.eof:
                self._part = self._next_part()
            try:
                piece = self._part.decompress(data, PIECE_SIZE)
            except (zlib.error, zstd.ZstdError) as error:
                raise self._broken(str(error)) from None
            # zlib hands back the input that it had no room for, and zstd keeps it.
            data = self._part.unused_data if self._part.eof else getattr(self._part, "unconsumed_tail", b"")
            is_full = len(piece) == PIECE_SIZE
            yield piece

    def finish(self) -> None:
        if not self._part.eof:
            raise self._broken("it is cut short")

    def _next_part(self) -> Any:
        self._parts += 1
        if self._parts > MOST_PARTS:
            raise self._broken(f"it has more than {MOST_PARTS} parts")
        if self._encoding == "zstd":
            return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: WINDOW_LOG})
        return zlib.decompressobj(zlib.MAX_WBITS | 16)

    def _broken(self, cause: str) -> ApiError:
        message = f"The body cannot be read as {self._encoding}: {cause}."
        return ApiError(400, "invalid_request", message, "Content-Encoding")


def unsupported(encoding: str) -> ApiError:
    message = f"The body cannot be read as {encoding[:64]!r}. Send it plain, or in one of gzip and zstd."
    return ApiError(
        415, "unsupported_encoding", message, "Content-Encoding", {"accept-encoding": "gzip, zstd"}
    )
