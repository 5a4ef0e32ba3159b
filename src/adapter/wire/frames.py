"""What every front's stream of server-sent events shares."""

import weakref
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.json import encode

from adapter.model.events import Reasoning
from adapter.model.journal import Entry, Header
from adapter.model.pieces import PIECE_BYTES, is_small, json_pieces
from adapter.wire.output import Listener, Output

FRAME_END = b"\n\n"
DONE = b"data: [DONE]\n\n"
HEARTBEAT = b": keep-alive\n\n"
# JSON allows these raw, but a client that splits lines as Unicode does would cut the event there.
_LINE_SEPARATORS = [(chr(code).encode(), b"\\u%04x" % code) for code in (0x85, 0x2028, 0x2029)]


class Renderer(Listener):
    """Turns journal entries into bytes. A subclass hears the items, and calls `_frame` for each event."""

    def __init__(self, header: Header) -> None:
        # In a cycle, a long answer would stay in memory until the collector next came by.
        self._output = Output(header, weakref.proxy(self))
        self.heartbeat = HEARTBEAT
        """What is written to a stream that has been silent."""
        self._frames: list[bytes] = []
        self._short = is_small(header.metadata)
        """Whether all that the response has said so far is short, so that no event need be measured."""
        self._said = 0
        self._size = 0
        self._later: list[Iterable[bytes]] = []  # what follows the frames, and is not encoded yet

    def render(self, entries: list[Entry]) -> bytes | Iterator[bytes]:
        """The frames for the journal's next entries: as one chunk, or in pieces if they are long."""
        if self._short:
            for entry in entries:
                self._said += len(entry) if type(entry) is str else _size_of(entry)
            self._short = self._said < PIECE_BYTES
        self._output.feed(entries)
        chunk = b"".join(self._frames)
        self._frames.clear()
        self._size = 0
        if not self._later:
            return chunk if chunk.isascii() else _escaped(chunk)
        later, self._later = self._later, []
        return map(_escaped, _batched([(chunk,), *later]))

    def _frame(self, head: bytes, event: Struct, delta: str | None = None) -> None:
        """`head` goes before the event's JSON. `delta` is its only text, where that is known."""
        if self._short:
            self._frames.append(b"%s%s%s" % (head, encode(event), FRAME_END))
        elif self._size < PIECE_BYTES and (is_small(event) if delta is None else len(delta) < PIECE_BYTES):
            self._frames.append(frame := b"%s%s%s" % (head, encode(event), FRAME_END))
            self._size += len(frame)
        else:
            self._later += ((head,), json_pieces(event), (FRAME_END,))
            self._size = PIECE_BYTES

    def _done(self) -> None:
        if self._later:
            self._later.append((DONE,))
        else:
            self._frames.append(DONE)


def _size_of(entry: Entry) -> int:
    if type(entry) is Reasoning:
        return len(entry.delta)
    return len(encode(entry)) if is_small(entry) else PIECE_BYTES


def _batched(runs: list[Iterable[bytes]]) -> Iterator[bytes]:
    batch = bytearray()
    for run in runs:
        for count, piece in enumerate(run):
            batch += piece
            if count > 1 or len(batch) >= PIECE_BYTES:  # a run's pieces each took their share of time
                yield bytes(batch)
                batch.clear()
    yield bytes(batch)


def _escaped(chunk: bytes) -> bytes:
    if not chunk.isascii():
        for raw, escaped in _LINE_SEPARATORS:
            chunk = chunk.replace(raw, escaped)
    return chunk
