"""Long work that would hold up every stream if the event loop did it."""

import asyncio
import contextvars
import functools
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from adapter.model.request import Caller

T = TypeVar("T")


async def aside_if(is_long: bool, work: Callable[..., T], *arguments: Any) -> T:
    """Does long work on a thread, and other work at once."""
    return await asyncio.to_thread(work, *arguments) if is_long else work(*arguments)


class CallersThreads:
    """Gives each caller one thread at a time, for work that a caller can make very long."""

    def __init__(self) -> None:
        self._locks: weakref.WeakValueDictionary[tuple[str, str | None], asyncio.Lock]
        self._locks = weakref.WeakValueDictionary()

    async def run(self, caller: Caller, work: Callable[..., T], *arguments: Any) -> T:
        """A `user` counts only if the credentials fix it. A cancel frees no thread, so it frees no place."""
        lock = self._locks.setdefault(
            (caller.key, caller.user if caller.is_identified else None), asyncio.Lock()
        )
        await lock.acquire()
        in_context = functools.partial(contextvars.copy_context().run, work, *arguments)
        running = asyncio.get_running_loop().run_in_executor(None, in_context)
        running.add_done_callback(lambda _: lock.release())
        return await asyncio.shield(running)
