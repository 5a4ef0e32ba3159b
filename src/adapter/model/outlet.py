"""The way of a turn's settled output: from the answer, through the stages, to the journal."""

from typing import Any, NamedTuple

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

    @property
    def holds_all(self) -> bool:
        """Whether no text reaches a reader before the end, so that the engine is free to rewrite it."""
        return self.onward.holds_all

    @property
    def judges(self) -> bool:
        """Whether the caller may get no words of the engine's but those that it has passed, so no error's."""
        return self.onward.judges

    def add(self, entry: Settled) -> None:
        self.onward.add(entry)

    async def add_file(self, file: FileRef, data: bytes) -> None:
        """Takes a file that the agent made. Its entries follow if the turn ends well."""
        await self.onward.add_file(file, data)

    async def memo_to_store(self, value: Any) -> Any:
        """A connector's memo as the store may have it. The stage's `restore` undoes any change."""
        return await self.onward.memo_to_store(value)

    async def finish(self, done: Done) -> Done:
        """Passes on what is held back, once the engine has ended well. Any other end drops that."""
        return await self.onward.finish(done)

    def fall_silent(self) -> None:
        """Stops whatever it does in the background, since this reading of the engine's run is over."""
        self.onward.fall_silent()

    async def break_off(self) -> None:
        """Passes on what must be known of a turn that was cancelled or has failed: the calls that it made."""
        await self.onward.break_off()

    def without_matches(self, text: str) -> str:
        """An engine's error as it may be logged, stored and shown."""
        return self.onward.without_matches(text)


class LastOutlet(Outlet):
    """Has no way onward, and by itself keeps nothing."""

    def __init__(self) -> None: ...

    @property
    def holds_all(self) -> bool:
        return False

    @property
    def judges(self) -> bool:
        return False

    def add(self, entry: Settled) -> None: ...

    async def add_file(self, file: FileRef, data: bytes) -> None: ...

    async def memo_to_store(self, value: Any) -> Any:
        return value

    async def finish(self, done: Done) -> Done:
        return done

    def fall_silent(self) -> None: ...

    async def break_off(self) -> None: ...

    def without_matches(self, text: str) -> str:
        return text
