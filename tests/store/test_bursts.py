"""Very many turns that reach the store at once."""

import asyncio
from collections import Counter

from adapter.store import saving
from adapter.store.database import Database
from adapter.store.lanes import RESULTS_PER_PASS
from adapter.turns import maintenance
from tests.support.processes import wait_until
from tests.support.shop import Shop


def test_only_a_few_of_a_burst_go_on_in_one_pass_of_the_event_loop(store_url):
    async def burst():
        db, loop, passes, begun = Database(store_url), asyncio.get_running_loop(), 0, []

        def count_pass():
            nonlocal passes
            passes += 1
            loop.call_soon(count_pass)

        async def write():
            await db.write(begun.append)
            return passes

        await db.open()
        writes = asyncio.gather(*(write() for _ in range(200)))
        await asyncio.sleep(0)
        wait_until(lambda: len(begun) == 200, 60)  # the loop stands still, as behind other work
        count_pass()
        by_pass = Counter(await writes)
        await db.close()
        return by_pass

    assert max(asyncio.run(burst()).values()) == RESULTS_PER_PASS


def test_a_claim_whose_turn_is_slow_to_start_is_no_stray(serve, monkeypatch):
    claim = saving.claim

    async def slowly(*args):
        await claim(*args)
        await asyncio.sleep(0.5)

    monkeypatch.setattr(maintenance, "STRAY_SECONDS", 0.01)
    monkeypatch.setattr(saving, "claim", slowly)
    assert Shop(serve().http()).say().status == "completed"
