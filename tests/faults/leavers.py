"""End users who now and then delete all their threads, or have themselves erased."""

import asyncio
import contextlib
import time

import aiohttp

from tests.faults.clients import PATIENCE_SECONDS, User
from tests.faults.replica import STATUS_LOST, run_command

FIRST_NUMBER = 1_000_000
"""Their names are longer than others', by which the check of usage leaves them out."""


class Leaver(User):
    def __init__(self, number, seed, record, replicas, http, config, engine):
        super().__init__(FIRST_NUMBER + number, seed, record, replicas, http)
        self._config, self._engine = config, engine
        self._deleted_threads = set()

    async def between_turns(self):
        await super().between_turns()
        if (draw := self._random.random()) > 0.2:
            return
        is_erasure = draw < 0.06
        turns = [
            turn for turn in self._record.turns.values() if turn.user == self.name and not turn.deleted_at
        ]
        self._conversation, self._deleted_threads = [], set()
        for turn in turns:
            turn.delete_sent = turn.thread_deleted = True
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not await (self._erase() if is_erasure else self._delete_threads(turns)):
            if time.monotonic() > deadline:
                self._record.surprises.append(
                    f"{self.name} could not {'be erased' if is_erasure else 'delete'}"
                )
                return
            await asyncio.sleep(0.3)
        self._record.removals["erasures" if is_erasure else "of all a user's threads"] += 1
        for turn in turns:
            if is_erasure or turn.response_id:  # a request that got no answer may yet become a turn
                turn.deleted_at = time.monotonic()

    async def _erase(self):
        """One time in four the command is killed."""
        kill_after = self._random.uniform(0, 0.4) if self._random.random() < 0.25 else None
        arguments = ("erase", "--config", self._config, "--key", "shop", "--user", self.name)
        status = await run_command(arguments, self._config.with_name("erase.log"), kill_after)
        self._record.removals[f"erase exits {status}"] += 1
        if status == 0 and self._engine.holds_any_of(self.name):
            self._record.left_after_erase.append(self.name)
        elif status not in (0, 1, -9, STATUS_LOST):
            self._record.surprises.append(f"erasing {self.name} gave the status {status}")
        return status == 0

    async def _delete_threads(self, turns):
        """The list has the forks whose ids a fault has kept from this user."""
        url, query = (
            f"{self._random.choice(self._replicas).url}/v1/threads",
            {"user": self.name, "limit": 100},
        )
        with contextlib.suppress(aiohttp.ClientError):
            async with self._http.get(url, params=query, raise_for_status=True) as reply:
                listed = {thread["id"] for thread in (await reply.json())["data"]}
            known = {turn.thread_id for turn in turns if turn.thread_id}
            threads = sorted(listed | (known - self._deleted_threads))
            for thread_id in self._random.sample(threads, len(threads)):
                async with self._http.delete(f"{url}/{thread_id}", params=query) as reply:
                    if reply.status not in (200, 404):
                        return False
                self._deleted_threads.add(thread_id)
            return True
        return False
