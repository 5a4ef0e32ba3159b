"""The way of a turn's settled output: from the answer, through the stages, to the journal."""

from typing import NamedTuple

from adapter.model.events import Done
from adapter.model.journal import Entry
from adapter.model.transcript import FileRef


class Mark(NamedTuple):
    """Names the place at which a message begins. Only the journal knows what position that is."""

    name: int


class TakeBack(NamedTuple):
    """Withdraws the text since a mark."""

    mark: int


Settled = Entry | Mark | TakeBack


class Outlet:
    """Passes a turn's output onward. A stage's subclass may change it, hold it back or leave it out.

    It must keep marks in their places among the entries. An `ApiError` fails the turn with that error.
    """

    def __init__(self, onward: "Outlet") -> None:
        self.onward = onward

    def add(self, entry: Settled) -> None:
        self.onward.add(entry)

    async def add_file(self, file: FileRef, data: bytes) -> None:
        """Takes a file that the agent made. Its entries follow if the turn ends well."""
        await self.onward.add_file(file, data)

    async def finish(self, done: Done) -> Done:
        """Passes on what is held back, once the engine has ended well. Any other end drops that."""
        return await self.onward.finish(done)
