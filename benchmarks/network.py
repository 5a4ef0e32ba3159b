"""What the distance to PostgreSQL costs: in turns a second, in round trips, and to many slow streams."""

import asyncio
import contextlib
import itertools
import statistics
import sys
import time

from benchmarks import drive, servers
from benchmarks.remote_cable import RemoteCable
from benchmarks.report import Row
from tests.support.postgres import Postgres

FAR_MS = 5
LATENCIES_MS = (0, 1, FAR_MS)
CLIENTS, SECONDS = 32, 2
LONE_TURNS = 15
STREAMS = 3000
# A delta a second: long enough for all to open, and then to outlast a lease.
STREAM_SECONDS = 30
# None is reached.
LIMITS = {
    "both rate limits": "{ requests_per_minute = 1_000_000, turns_at_once = 1000 }",
    "all three budgets": "{ tokens_per_day = 999999999, tokens_per_month = 999999999, cost_per_month = 1e9 }",
}
PRICED = 'engine = "workflow"\nprice = { input = 2.5, output = 10 }'


@contextlib.contextmanager
def _cluster(folder, engine):
    """The cable, and two replicas behind it that are yet to start."""
    with Postgres(fsync=True) as postgres, RemoteCable(postgres) as cable:
        url = cable.reroute(postgres.new_database())
        yield cable, servers.adapter(folder, engine, url), servers.adapter(folder, engine, url)


def throughput(folder, engine, options):
    with _cluster(folder, engine) as (cable, first, second), first:
        yield from _rates("one replica", cable, [first], options.rounds or 3)
        cable.set_latency(FAR_MS)
        for which, chain in (("starts", None), ("continues", {})):
            counts = asyncio.run(_round_trips(cable, first, chain))
            measure = f"PostgreSQL: round trips of a lone turn that {which} a thread"
            yield Row(measure, f"{min(counts)} to {max(counts)}", statistics.median(counts), 6)
        with second:
            yield from _rates("two replicas", cable, [first, second], options.rounds or 3)


def limited(folder, engine, options):
    """All turns are one key's, so that each waits for the lock of the same limits."""
    with Postgres(fsync=True) as postgres, RemoteCable(postgres) as cable, contextlib.ExitStack() as started:
        url = cable.reroute(postgres.new_database())
        replicas = {
            name: started.enter_context(servers.adapter(folder, engine, url, PRICED, limits=limits))
            for name, limits in {"none": "{}", **LIMITS}.items()
        }
        cable.set_latency(1)
        runs = {name: [] for name in replicas}
        for _ in range((options.rounds or 5) + 1):
            for name, replica in replicas.items():
                runs[name].append(asyncio.run(_turns_a_second([replica])))
    print(runs, file=sys.stderr)
    free = statistics.median(runs.pop("none")[1:])  # the first round is a warm-up
    for name, rates in runs.items():
        rate = statistics.median(rates[1:])
        measure = f"PostgreSQL at 1 ms: one key's turns a second under {name}, over those under none"
        yield Row(measure, f"{rate:.0f} / {free:.0f}", rate / free)


def slow_streams(folder, engine, options):
    """The second replica takes no stream. It is there to fail the first's, should a lease run out."""
    with _cluster(folder, engine) as (cable, first, second), first, second:
        cable.set_latency(FAR_MS)
        spans = asyncio.run(_completed_streams(first))
    first_end = min((ended for _, ended in spans), default=0)
    together = sum(began < first_end for began, _ in spans)
    measure = f"PostgreSQL at {FAR_MS} ms: of {STREAMS:,} slow streams, those open at once that complete"
    yield Row(measure, f"{STREAMS - len(spans):,} failed", together, at_least=STREAMS)


def _rates(name, cable, replicas, rounds):
    cable.set_latency(0)
    asyncio.run(_turns_a_second(replicas))  # warm-up
    runs = {latency: [] for latency in LATENCIES_MS}
    for _ in range(rounds):
        for latency, rates in runs.items():
            cable.set_latency(latency)
            rates.append(asyncio.run(_turns_a_second(replicas)))
    print(name, runs, file=sys.stderr)
    near = statistics.median(runs.pop(0))
    for latency, rates in runs.items():
        rate, least = statistics.median(rates), 0.7 if latency == FAR_MS else None
        measure = f"PostgreSQL, {name}: turns a second at {latency} ms, over those at 0 ms"
        yield Row(measure, f"{rate:.0f} / {near:.0f}", rate / near, at_least=least)


async def _turns_a_second(replicas):
    async def client(replica):
        reader, writer = await asyncio.open_connection("127.0.0.1", replica.port)
        turns = 0
        while time.monotonic() < started + SECONDS:
            await drive.turn(reader, writer, 1, 0)
            turns += 1
        writer.close()
        return turns

    started = time.monotonic()
    turns = await asyncio.gather(*map(client, replicas * CLIENTS))
    return round(sum(turns) / (time.monotonic() - started), 1)


async def _round_trips(cable, replica, chain):
    """Of each turn, with what follows its last event. A replica's chores add to a few of the counts."""
    reader, writer = await asyncio.open_connection("127.0.0.1", replica.port)
    totals = []
    for _ in range(LONE_TURNS + 1):
        await drive.turn(reader, writer, 1, 0, chain)
        await asyncio.sleep(0.04)
        totals.append(cable.round_trips())
    writer.close()
    return [after - before for before, after in itertools.pairwise(totals)]


async def _completed_streams(replica):
    """The times of the first delta and of the end, for each stream that completes."""

    async def stream():
        with contextlib.suppress(drive.WrongReply, OSError, EOFError, ValueError):
            async with asyncio.timeout(3 * STREAM_SECONDS):
                reader, writer = await asyncio.open_connection("127.0.0.1", replica.port)
                with contextlib.closing(writer):
                    started = time.monotonic()
                    first_delta = await drive.turn(reader, writer, STREAM_SECONDS, 1000)
                    spans.append((started + first_delta, time.monotonic()))

    spans = []
    await asyncio.gather(*(stream() for _ in range(STREAMS)))
    return spans
