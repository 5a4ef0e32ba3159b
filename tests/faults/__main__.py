"""`make faults ARGS="--store postgres --kills 100 --seed 7"`"""

import argparse
import asyncio
import contextlib
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from tests.faults.checker import check
from tests.faults.run import FAULTS_OF_ANY_STORE, FaultRun
from tests.faults.stores import PostgresStore, SqliteStore
from tests.support.cable import Cable
from tests.support.postgres import Postgres

STORES = ("sqlite", "postgres")
FAULTS = (*SqliteStore.faults, *PostgresStore.faults, *FAULTS_OF_ANY_STORE)
SHOWN = 20


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description="Runs turns among faults.")
    parser.add_argument("--store", choices=STORES, help="default: one after the other")
    parser.add_argument("--kills", type=int, default=10, help="for each store; default 10")
    parser.add_argument("--seed", type=int, default=random.randrange(10_000), help="default: a new one")
    parser.add_argument(
        "--without", nargs="+", choices=FAULTS, default=(), metavar="FAULT", help=", ".join(FAULTS)
    )
    args = parser.parse_args()
    stores = [args.store] if args.store else STORES
    return max([run(name, args.kills, args.seed, args.without) for name in stores])


def run(name, kills, seed, without):
    print(f"{name}, seed {seed}", flush=True)
    folder, started = Path(tempfile.mkdtemp(prefix="adapter-faults-")), time.monotonic()
    with contextlib.ExitStack() as stack:
        if name == "sqlite":
            store = SqliteStore(folder)
        else:
            server = stack.enter_context(Postgres())
            store = PostgresStore(server, stack.enter_context(Cable(server.port)))
        progress = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
        task = progress.add_task("kills", total=kills)
        fault_run = FaultRun(store, folder, seed, lambda: progress.advance(task), without)
        record = asyncio.run(fault_run.run(kills))
    for label, figure in figures(record, time.monotonic() - started).items():
        print(f"  {label:<24}{figure}")
    broken = check(record)
    print(f"  {'broken promises':<24}{_listed(Counter(promise for promise, _ in broken))}", flush=True)
    for promise, detail in broken[:SHOWN]:
        print(f"    {promise}: {detail}")
    if broken:
        print(f"  The logs are in {folder}")
        return 1
    shutil.rmtree(folder)
    return 0


def figures(record, seconds):
    turns = record.turns.values()
    codes = Counter(turn.code for turn in turns if turn.code)
    return {
        "seconds": round(seconds),
        "faults": _listed(record.faults),
        "turns sent": len(turns),
        "turns open at a kill": record.turns_killed,
        "runs in the engine": len(record.engine_runs),
        "clients saw": _listed(Counter(turn.status or "no end" for turn in turns)),
        "failures by code": _listed(codes),
        "deleted": sum(bool(turn.deleted_at) for turn in turns),
        "removals": _listed(record.removals),
        "read back": _listed(Counter(stored.status for stored in record.stored.values())),
        "allocated blocks": ", ".join(f"{one.blocks} to {two.blocks}" for one, two in record.censuses),
    }


def _listed(counts):
    return ", ".join(f"{what} {count}" for what, count in counts.most_common()) or "none"


if __name__ == "__main__":
    sys.exit(main())
