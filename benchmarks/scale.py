"""Whether the adapter's cost stays flat: with many streams, many turns, a long thread and a large store."""

import asyncio
import contextlib
import sqlite3
import statistics
import sys

from adapter.store.queries.search import CATCH_UP
from benchmarks import drive, servers
from benchmarks.report import Row

STREAMS = 5000
STORED = 1_000_000
SLICES, TURNS_PER_SLICE = 20, 100


def open_streams(folder, engine, options):
    """KB of resident memory for each stream, at the moment when all are open. A wrong stream ends the run."""

    async def measure(adapter):
        await drive.run(adapter.port, 5, 0, 4, 100)
        before, peak, most_open = drive.rss_mb(adapter.pid), 0, 0
        turns = asyncio.create_task(drive.run(adapter.port, 15, 2000, STREAMS, STREAMS))
        while not turns.done():
            await asyncio.sleep(0.5)
            peak, most_open = max(peak, drive.rss_mb(adapter.pid)), max(most_open, _count(store, "running"))
        await turns
        assert most_open == STREAMS, f"only {most_open} streams were open at once"
        return (peak - before) * 1024 / STREAMS

    store = folder / "streams.db"
    with servers.adapter(folder, engine, store.stem) as adapter:
        size = asyncio.run(measure(adapter))
    yield Row(f"KB for each of {STREAMS:,} open streams", "no error", size, 100)


def memory_growth(folder, engine, options):
    """Resident MB after turn 10,000 and after turn 100,000."""
    sizes = []
    with servers.adapter(folder, engine, "growth") as adapter:
        for turns in (10_000, 90_000):
            asyncio.run(drive.run(adapter.port, 5, 0, 16, turns))
            sizes.append(drive.rss_mb(adapter.pid))
    early, late = sizes
    yield Row("Memory at turn 100,000, over turn 10,000", f"{late} / {early} MB", late / early, 1.1)


def flat_cost(folder, engine, options):
    """Median CPU ms of a `single` turn: in a new store, from turn 1,000 of a thread, and in a large store."""
    with servers.adapter(folder, engine, "large") as adapter:
        asyncio.run(drive.run(adapter.port, 1, 0, 1, 1))
    _multiply(folder / "large.db")
    runs, chain = {"empty": [], "long": [], "large": []}, {}
    with servers.adapter(folder, engine, "long") as long, servers.adapter(folder, engine, "large") as large:
        asyncio.run(drive.run(long.port, 1, 0, 1, 999, chain))
        for number in range(options.rounds or 3):
            with servers.adapter(folder, engine, f"empty-{number}") as empty:
                costs = _in_turns({"empty": (empty, None), "long": (long, chain), "large": (large, None)})
            print(costs, file=sys.stderr)
            for name, cost in costs.items():
                runs[name].append(cost)
    first = statistics.median(runs["empty"])
    for name, where in (
        ("long", "from turn 1,000 of a thread"),
        ("large", "in a store of a million responses"),
    ):
        cost = statistics.median(runs[name])
        yield Row(f"CPU {where}, over a first turn's", f"{cost:g} / {first:g} ms", cost / first, 1.2)


def _in_turns(chosen):
    """Mean CPU ms of a turn. The servers alternate quickly, so that a machine's drift falls on all alike."""
    costs = {name: [] for name in chosen}
    for _ in range(SLICES):
        for name, (adapter, chain) in chosen.items():
            run = asyncio.run(drive.measure(adapter.port, adapter.pid, "single", TURNS_PER_SLICE, chain))
            costs[name].append(run["cpu_ms_per_turn"])
    return {name: round(statistics.mean(figures), 2) for name, figures in costs.items()}


def _multiply(store):
    """Copies a store's one turn, with its thread and its search entries, under older ids and times."""
    numbers = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {STORED - 1})"
    new_id = "printf('%08x-0000-7000-8000-000000000000', i)"
    changed = dict.fromkeys(("id", "thread_id", "head_id", "latest_id", "response_id"), new_id)
    changed |= {name: f"{name} - {STORED} + i" for name in ("created_at", "updated_at", "ended_at")}
    changed["words"] = f"substr(words, 1, 26) || '¶' || replace({new_id}, '-', '') || substr(words, 60)"
    with contextlib.closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("PRAGMA cache_size = -1000000")
        for statement in CATCH_UP:
            connection.execute(statement)
        for table in ("threads", "responses", "search"):
            columns = [column for _, column, *_ in connection.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(changed.get(column, column) for column in columns)
            connection.execute(f"CREATE TEMP TABLE first_{table} AS SELECT * FROM {table}")
            connection.execute(
                f"INSERT INTO {table} {numbers} SELECT {values} FROM n CROSS JOIN first_{table}"
            )
    assert _count(store, "responses") == STORED


def _count(store, table):
    with contextlib.closing(sqlite3.connect(store)) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
