"""A proxy in front of a LangGraph server that breaks its streams, and forgets events as production does."""

import itertools
import re

from tests.engines.conformance.tap import Tap

_ID_LINE = re.compile(rb"^id: .*\n", re.MULTILINE)
_FRAME_END = re.compile(rb"\r?\n\r?\n")


class StreamRelay(Tap):
    def reset(self):
        super().reset()
        self.events_per_stream = None
        """Every stream ends after so many new events. With `has_ids = False` only a run's first does."""
        self.has_ids = True
        self.forgotten = 0
        """So many of a run's first events are gone for whoever joins it."""
        self.joins = []
        """The `Last-Event-ID` of each."""
        self._seen = set()

    async def _copy(self, real, reply):
        if real.content_type != "text/event-stream":
            await super()._copy(real, reply)
            return
        is_join = real.method == "GET"
        if is_join:
            self.joins.append(real.request_info.headers["last-event-id"])
        gone = self.forgotten if is_join and self.joins[-1] == "-1" else 0
        left = self.events_per_stream if self.has_ids or not is_join else None
        numbers = itertools.count()
        async for frame in _frames(real):
            if frame.startswith(b":") or next(numbers) >= gone:
                await reply.write(frame if self.has_ids else _ID_LINE.sub(b"", frame))
                if left and frame not in self._seen and not (left := left - 1):
                    self._seen.add(frame)
                    return
                self._seen.add(frame)


async def _frames(real):
    rest = b""
    async for chunk in real.content.iter_any():
        rest += chunk
        while end := _FRAME_END.search(rest):
            frame, rest = rest[: end.end()], rest[end.end() :]
            yield frame
