"""`make faults ARGS="--store postgres --kills 100 --seed 7"`, or `ARGS="--takeovers --deploys 20"`"""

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
from tests.faults.takeovers import checker as takeover_checker
from tests.faults.takeovers.engines import ENGINES
from tests.faults.takeovers.run import TakeoverRun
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
    takeovers = parser.add_argument_group("the takeover run: real engines, and PostgreSQL behind nginx")
    takeovers.add_argument("--takeovers", action="store_true", help="make this run instead")
    takeovers.add_argument("--deploys", type=int, default=2, help="each replaces both replicas; default 2")
    takeovers.add_argument(
        "--engines", nargs="+", choices=ENGINES, default=list(ENGINES), help="default: all"
    )
    args = parser.parse_args()
    if args.takeovers:
        return run_takeovers(args.kills, args.deploys, args.seed, args.engines)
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
    return report(figures(record, time.monotonic() - started), check(record), folder)


def run_takeovers(kills, deploys, seed, engines):
    print(f"takeovers, seed {seed}", flush=True)
    folder, started = Path(tempfile.mkdtemp(prefix="adapter-faults-")), time.monotonic()
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("deploys and kills", total=deploys + kills)
        takeover_run = TakeoverRun(folder, seed, lambda: progress.advance(task), engines)
        record = asyncio.run(takeover_run.run(kills, deploys))
    return report(
        takeover_figures(record, time.monotonic() - started), takeover_checker.check(record), folder
    )


def report(shown, broken, folder):
    """Returns the exit status."""
    for label, figure in shown.items():
        print(f"  {label:<24}{figure}")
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


def takeover_figures(record, seconds):
    turns = record.turns.values()

    def calls(*, among_kills):
        made = (call for turn in turns if turn.among_kills == among_kills for call in turn.calls)
        return _listed(Counter(f"{call.what} {call.outcome}" for call in made))

    return {
        "seconds": round(seconds),
        "faults": _listed(record.faults),
        "turns sent": len(turns),
        "reached an engine": _listed(
            Counter(turn.engine for turn in turns if turn.script.name in record.ledger)
        ),
        "taken over": _listed(record.takeovers),
        "calls in deploys": calls(among_kills=False),
        "calls among kills": calls(among_kills=True),
        "read back": _listed(Counter(each.status for turn in turns for each in turn.stored)),
    }


def _listed(counts):
    return ", ".join(f"{what} {count}" for what, count in counts.most_common()) or "none"


if __name__ == "__main__":
    sys.exit(main())
