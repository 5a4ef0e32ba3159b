"""When a run whose connection has failed is worth joining again, and after what wait."""

import asyncio
import math
import random
import time

from adapter.engines.errors import ConnectionLost, EngineError, HttpError, Refused
from adapter.engines.transport.link import Link

FIRST_WAIT_SECONDS = 0.1
LONGEST_WAIT_SECONDS = 3
# A try that was answered for this long has worked, whatever ended it.
WORKED_SECONDS = 5


def may_pass(error: EngineError) -> bool:
    """Whether the error is one of the way to the engine, which says nothing of the run."""
    if isinstance(error, HttpError):
        return not isinstance(error, Refused) and (error.status >= 500 or error.status == 429)
    return isinstance(error, ConnectionLost)


class Patience:
    """Spaces the tries to join one run, until its engine has failed them for `seconds` on end."""

    def __init__(self, link: Link, seconds: float) -> None:
        self._link = link
        self._seconds = seconds
        self._tried_at = time.monotonic()
        self._give_up_at = math.inf
        self._wait = 0.0

    async def allows_retry(self, error: EngineError, *, got_further: bool = False) -> bool:
        """Waits for the next try, if there is to be one. The first comes at once."""
        if not may_pass(error):
            return False
        now, was_answered = time.monotonic(), self._link.answered_at >= self._tried_at
        if got_further or (was_answered and now - self._tried_at > WORKED_SECONDS):
            self._give_up_at, self._wait = math.inf, 0
        elif was_answered and not (isinstance(error, HttpError) and error.status == 500):
            self._give_up_at = math.inf  # a 500 after an answer would likely come at that place each time
        self._give_up_at = min(self._give_up_at, now + self._seconds)
        if now >= self._give_up_at:
            return False
        await asyncio.sleep(min(self._wait * random.uniform(0.5, 1), self._give_up_at - now))
        self._wait = min(2 * self._wait or FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS)
        self._tried_at = time.monotonic()
        return True
