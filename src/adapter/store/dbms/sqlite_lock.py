"""The lock that lets one process serve a SQLite file, and hand it on to the next."""

import contextlib
import fcntl
import os
import time
from pathlib import Path

from adapter.store.errors import StoreError

RETRY_SECONDS = 0.02
TRIES = 5
_LEAVING = b"draining\n"


class ServerLock:
    """A lock on a file beside the store. That file is empty, unless its holder has begun to drain."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._path = Path(f"{store}.lock")
        self._held: int | None = None

    @property
    def is_ours(self) -> bool:
        return self._held is not None

    def take(self) -> None:
        """It tries more than once, since `is_held` in another process holds the lock for a moment."""
        for _ in range(TRIES):
            if (held := self._try()) is not None:
                self._held = held
                return
            time.sleep(RETRY_SECONDS)
        raise StoreError(
            f"another adapter is serving from {self._store}. Stop it, or give this one its own file; "
            "several processes can share a store only on PostgreSQL (see `adapter store copy`)"
        )

    def release(self) -> None:
        if self._held is not None:
            _empty(self._held)
            os.close(self._held)
            self._held = None

    def is_held(self) -> bool:
        if (held := self._try()) is not None:
            os.close(held)
        return held is None

    def announce_leaving(self) -> None:
        if self._held is not None:
            with contextlib.suppress(OSError):  # on a full disk the next process is refused, as by any holder
                os.pwrite(self._held, _LEAVING, 0)

    def is_holder_leaving(self) -> bool:
        try:
            return self._path.read_bytes() == _LEAVING and self.is_held()
        except OSError:  # `take` says what is wrong, if anything is
            return False

    def wait_for_holder(self) -> None:
        """Returns when the process that drains has let go, whether or not another has taken its place."""
        while self.is_holder_leaving():
            time.sleep(RETRY_SECONDS)

    def _try(self) -> int | None:
        lock = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return None
        _empty(lock)  # its last holder may have been killed as it drained
        return lock


def _empty(lock: int) -> None:
    with contextlib.suppress(OSError):
        os.ftruncate(lock, 0)
