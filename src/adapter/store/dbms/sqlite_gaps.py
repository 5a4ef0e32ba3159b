"""Zeroes the unused space in a SQLite file's pages, where copies of deleted rows can stay.

`secure_delete` wipes a row where it is. But when SQLite rearranges a page, it leaves old copies of the rows
between the page's index and its content. Its only remedy is VACUUM, which would hold up every turn while it
rewrites the whole store. SQLite never reads those bytes, so they can be zeroed in place.
The layout is that of https://sqlite.org/fileformat2.html#b_tree_pages.
"""

import os
import struct
from collections.abc import Iterable, Iterator

from adapter.store.errors import StoreError

PAGES_PER_READ = 256
_HEADER_BYTES = {0x02: 12, 0x05: 12, 0x0A: 8, 0x0D: 8}
"""By the first byte of each kind of b-tree page."""
# Any other page begins with a page number, whose first byte is less than those in a file of this size.
_MOST_PAGES = 2 << 24


class Gaps:
    def __init__(self, descriptor: int) -> None:
        self._file = descriptor
        page_size, has_pointer_maps = struct.unpack(">16xH34xI", os.pread(descriptor, 56, 0))
        self._page_size: int = page_size if page_size > 1 else 1 << 16
        if has_pointer_maps:  # their pages could be taken for b-tree pages
            raise StoreError("deleted text cannot be wiped from a SQLite file that has `auto_vacuum` on")

    def find_used(self) -> Iterator[int]:
        """The offsets of the pages whose gaps hold anything. It only reads, and needs no lock."""
        size = self._page_size
        for start in range(size, self._end(), size * PAGES_PER_READ):  # the first page holds only the schema
            pages = os.pread(self._file, size * PAGES_PER_READ, start)
            yield from (
                start + at for at in range(0, len(pages), size) if self._used_gap(pages[at : at + size])
            )

    def zero(self, offsets: Iterable[int]) -> None:
        """Zeroes the gaps. Hold the write lock, with the whole log copied back, so that no page changes."""
        self._end()
        for offset in offsets:
            if gap := self._used_gap(os.pread(self._file, self._page_size, offset)):
                os.pwrite(self._file, bytes(len(gap)), offset + gap.start)
        os.fsync(self._file)

    def _used_gap(self, page: bytes) -> range | None:
        if len(page) < self._page_size or (header := _HEADER_BYTES.get(page[0])) is None:
            return None
        cells, content = struct.unpack_from(">HH", page, 3)
        gap = range(header + 2 * cells, content or 1 << 16)
        is_sound = gap.start < gap.stop <= len(page)
        return gap if is_sound and page[gap.start : gap.stop] != bytes(len(gap)) else None

    def _end(self) -> int:
        end = os.fstat(self._file).st_size
        if end >= _MOST_PAGES * self._page_size:
            raise StoreError("deleted text cannot be wiped from so large a SQLite file. Move to PostgreSQL")
        return end
