"""Times the console's routes on a large store: python -m tests.console.million [--postgres] [--turns N]"""

import argparse
import contextlib
import random
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from adapter.model.spending import day_of, month_of
from adapter.store.schema.tables import SPENT, ledger_totals
from tests.support.adapter import Adapter
from tests.support.console import KEYS, Operator, old_turn, store_old_turns
from tests.support.engine import ScriptedEngine
from tests.support.postgres import Postgres

AGENTS = ("support", "billing", "research", "triage", "sales")
TEAMS = [f"team-{number}" for number in range(198)]
VIEWER = {"name": "viewer", "secret": "viewer-secret-0123456789", "role": "viewer", "sees": TEAMS[:20]}
STABLE, CANARY = "http://stable.example/run", "http://canary.example/run"
PROMPTS = (
    "Where is order {}?",
    "Refund order {}, please",
    "Why was invoice {} charged twice?",
    "Close ticket {}",
)
LISTS = {
    "newest": {},
    "agent and status": {"agent": "billing", "status": "cancelled"},
    "failed": {"status": "failed"},
    "failed on a backend": {"agent": "support", "status": "failed", "backend": CANARY},
    "failed, no match": {"agent": "removed", "status": "failed"},
    "no user": {"no_user": "on"},
    "key": {"key": "other"},
    "user": {"user": "customer-77"},
    "running": {"status": "in_progress"},
    "common word": {"q": "order"},
    "rare words": {"q": "invoice 4242"},
    "no match": {"agent": "removed"},
}


def traffic(turns, days, now):
    """Oldest first. Each turn is a thread, which makes the most to look through. There are 200 keys."""
    chance = random.Random(1)
    for number in range(turns):
        yield old_turn(
            now - days * 86400 * (1 - number / turns),
            agent=chance.choices(AGENTS, (8, 4, 2, 2, 1))[0],
            key=chance.choices(("shop", "other", chance.choice(TEAMS)), (4, 1, 5))[0],
            user=f"customer-{chance.randrange(20_000)}",
            status=chance.choices(("completed", "failed", "cancelled"), (96, 2, 2))[0],
            first_delta=chance.lognormvariate(-0.7, 0.7),
            prompt=chance.choice(PROMPTS).format(chance.randrange(10_000)),
            backend=chance.choices((STABLE, CANARY), (19, 1))[0],
            tokens=(chance.randrange(2000), chance.randrange(400)),
        )


def fill_ledger(tx):
    """Every key has spent something on every day of the month."""
    for day in month_of(day_of(time.time())):
        for key in TEAMS:
            tx.run(ledger_totals.insert().values(key_name=key, day=day, shard="", **dict.fromkeys(SPENT, 1)))


def report(name, work, repeats=5):
    """The CPU time is this process's: the adapter, its client, and SQLite but not PostgreSQL."""
    runs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        runs.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = (statistics.median(seconds) * 1000 for seconds in zip(*runs, strict=True))
    print(f"{name:<36}{wall:8.0f} ms{cpu:8.0f} ms of CPU", flush=True)


def measure(operator, viewer, turns):
    def count_all():
        while (reply := operator.read("overview", span="month"))["counted_since"] > reply["since"]:
            pass
        assert reply["all"]["total"]["turns"] == turns

    def look_through_all():
        after = ""
        while after is not None:
            after = operator.read("threads", agent="removed", after=after)["next"]

    report("overview, first reply ever", partial(operator.read, "overview", span="day"), repeats=1)
    report("overview, counting the rest once", count_all, repeats=1)
    for span in ("hour", "day", "week", "month"):
        report(f"overview, {span}", partial(operator.read, "overview", span=span))
    report("overview, month, one key", partial(operator.read, "overview", span="month", key=TEAMS[0]))
    for span in ("week", "month"):
        report(f"overview, {span}, 20 keys", partial(viewer.read, "overview", span=span))
    for name, query in LISTS.items():
        report(f"threads, {name}", partial(operator.read, "threads", **query))
    report("threads, no match, to the oldest", look_through_all, repeats=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1_000_000)
    parser.add_argument("--days", type=float, default=28)
    parser.add_argument("--postgres", action="store_true")
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = (
            stack.enter_context(Postgres()).new_database()
            if args.postgres
            else f"sqlite:///{folder}/store.db"
        )
        store_old_turns(url, traffic(args.turns, args.days, time.time()))
        engine = stack.enter_context(ScriptedEngine())
        agents = {name: {"engine": "workflow", "backends": [{"url": f"{engine.url}/run"}]} for name in AGENTS}
        keys = [*KEYS, VIEWER, *({"name": name, "secret": name} for name in TEAMS)]
        adapter = stack.enter_context(
            Adapter({"store": {"url": url}, "keys": keys, "agents": agents}, folder)
        )
        adapter.write(fill_ledger)
        viewer = Operator(adapter.url).sign_in(VIEWER["secret"])
        measure(Operator(adapter.url).sign_in(), viewer, args.turns)


if __name__ == "__main__":
    main()
