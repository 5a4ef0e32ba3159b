"""What every front's stream of server-sent events shares."""

from adapter.model.journal import Entry, Header
from adapter.wire.output import Listener, Output

DONE = b"data: [DONE]\n\n"
HEARTBEAT = b": keep-alive\n\n"
# JSON allows these raw, but a client that splits lines as Unicode does would cut the event there.
_LINE_SEPARATORS = [(chr(code).encode(), b"\\u%04x" % code) for code in (0x85, 0x2028, 0x2029)]


class Renderer(Listener):
    """Turns journal entries into bytes. A subclass hears the items, and adds to `_frames`."""

    def __init__(self, header: Header) -> None:
        self._output = Output(header, self)
        self._frames: list[bytes] = []

    def render(self, entries: list[Entry]) -> bytes:
        """The frames for the journal's next entries, as one chunk to send."""
        self._output.feed(entries)
        chunk = b"".join(self._frames)
        self._frames.clear()
        if not chunk.isascii():
            for raw, escaped in _LINE_SEPARATORS:
                chunk = chunk.replace(raw, escaped)
        return chunk
