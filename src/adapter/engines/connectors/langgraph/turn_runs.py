"""The runs of one turn. Each says in its metadata whose it is, so that any process can find it again."""

import asyncio
import itertools
from typing import Any

import msgspec

from adapter.engines.connectors.langgraph.memo import ThreadMemo
from adapter.engines.connectors.langgraph.server_thread import OURS, ServerThread
from adapter.engines.errors import RunNotFound
from adapter.model.events import Bookmark
from adapter.model.turn import Turn

# The process that had the turn may have sent its second run just before it died.
SETTLE_SECONDS = 1.5


class RunNote(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a run's reader must know of the request that began it."""

    number: int
    memo: ThreadMemo
    """As it holds once the graph has taken the request."""
    resumes: bool = False
    id: str = ""


class TurnRuns:
    """A turn has one run, or a resume and then the message that had no room in it."""

    def __init__(self, turn: Turn, thread: ServerThread, *, is_rejoined: bool) -> None:
        self.thread, thread.may_run = thread, is_rejoined
        self.names = map(str, itertools.count(1))
        """For the answer's messages."""
        self.number = 0
        self._turn = turn
        self.is_rejoined = is_rejoined
        self._may_have_two = bool(turn.answers or turn.results)
        self._known = msgspec.convert(turn.bookmark or [], list[RunNote])

    async def next(self) -> RunNote | None:
        """Moves on to the turn's next run. Returns it if it has begun, and None if it is to be started."""
        self.number += 1
        if not self.is_rejoined:
            return None
        if self.number > 1 and not self._current:
            await asyncio.sleep(SETTLE_SECONDS)
        if (self._may_have_two or not self._current) and (listed := await self._listed()):
            self._known = listed
        elif not self._current:
            raise RunNotFound("the thread has no run of this turn")
        if not self._current and self._turn.notes.get("runs_sent", 1) >= self.number:
            raise RunNotFound("the thread lacks a run that may have been sent")
        return self._current

    async def stop(self) -> None:
        """Stops the run that may be going on. Its id may be unknown, as may another process's second run."""
        known = self._current or (self._known[-1] if self._known and not self.number else None)
        if known and self.thread.may_run and not self.later:
            await self.thread.stop(known.id)
        if (self.thread.may_run and not self._current) or (self.is_rejoined and self._may_have_two):
            await self.thread.stop_runs(self._turn.response_id)

    @property
    def later(self) -> list[str]:
        return [note.id for note in self._known if note.number > self.number]

    def send(self, note: RunNote) -> dict[str, Any]:
        """Notes that the run is about to be started, and returns its metadata."""
        self._turn.notes["runs_sent"], self.thread.may_run = self.number, True
        for_finding = {**OURS, "response_id": self._turn.response_id, "adapter": msgspec.to_builtins(note)}
        return self._turn.labels | for_finding

    def bookmark(self, note: RunNote, run_id: str) -> Bookmark:
        self._turn.ids.note_run(run_id)
        if not self._current:
            self._known.append(msgspec.structs.replace(note, id=run_id))
        return Bookmark(msgspec.to_builtins(self._known), is_urgent=False)

    @property
    def _current(self) -> RunNote | None:
        return next((note for note in self._known if note.number == self.number), None)

    async def _listed(self) -> list[RunNote]:
        runs = await self.thread.runs_of(self._turn.response_id)
        return [msgspec.convert({**run["metadata"]["adapter"], "id": run["run_id"]}, RunNote) for run in runs]
