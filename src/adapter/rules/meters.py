"""The files that this process is taking in. That outlives a reload, so that no limit starts afresh."""

import asyncio
from collections import defaultdict
from typing import NamedTuple


class Owner(NamedTuple):
    key: str
    user: str | None
    """None is the key as a whole, and "" its shared bucket."""


class Meters:
    def __init__(self) -> None:
        self.arriving: dict[str, tuple[Owner, int]] = {}
        """Open uploads, and the inline files of running turns, with their sizes. The store may lack them."""
        self.storage_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def arriving_for(self, owner: Owner) -> dict[str, int]:
        return {
            file_id: size
            for file_id, (whose, size) in self.arriving.items()
            if whose.key == owner.key and owner.user in (None, whose.user)
        }
