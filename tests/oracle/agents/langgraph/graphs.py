"""Every graph, under the name of its case."""

import asyncio

from handmade import *  # noqa: F403
from langgraph_runtime_inmem.ops import Runs
from pausing import *  # noqa: F403
from prebuilt import *  # noqa: F403
from stateful import *  # noqa: F403

_next_runs = Runs.next


async def _next_runs_sooner(wait, limit=1):
    """The development server looks for a new run twice a second, and the suite makes hundreds."""
    await asyncio.sleep(0.02 if wait else 0)
    async for run in _next_runs(wait=False, limit=limit):
        yield run


Runs.next = staticmethod(_next_runs_sooner)
