"""Times the console's routes on a large store: python -m tests.console.million [--postgres] [--turns N]"""

import argparse
import contextlib
import random
import statistics
import tempfile
import time
from pathlib import Path

from tests.support.adapter import Adapter
from tests.support.console import KEYS, Operator, old_turn, store_old_turns
from tests.support.engine import ScriptedEngine
from tests.support.postgres import Postgres

AGENTS = ("support", "billing", "research", "triage", "sales")
PROMPTS = (
    "Where is order {}?",
    "Refund order {}, please",
    "Why was invoice {} charged twice?",
    "Close ticket {}",
)
LISTS = {
    "newest": {},
    "agent and status": {"agent": "billing", "status": "failed"},
    "key": {"key": "other"},
    "user": {"user": "customer-77"},
    "running": {"status": "in_progress"},
    "common word": {"q": "order"},
    "rare words": {"q": "invoice 4242"},
    "no match": {"agent": "removed"},
}


def traffic(turns, days, now):
    """Oldest first. Each turn is a thread, which makes the most threads to look through."""
    chance = random.Random(1)
    for number in range(turns):
        yield old_turn(
            now - days * 86400 * (1 - number / turns),
            agent=chance.choices(AGENTS, (8, 4, 2, 2, 1))[0],
            key=chance.choices(("shop", "other"), (9, 1))[0],
            user=f"customer-{chance.randrange(20_000)}",
            status=chance.choices(("completed", "failed", "cancelled"), (96, 2, 2))[0],
            first_delta=chance.lognormvariate(-0.7, 0.7),
            prompt=chance.choice(PROMPTS).format(chance.randrange(10_000)),
            tokens=(chance.randrange(2000), chance.randrange(400)),
        )


def milliseconds(operator, path, **query):
    started = time.perf_counter()
    reply = operator.read(path, **query)
    return (time.perf_counter() - started) * 1000, reply


def measure(operator):
    calls = []
    while not calls or calls[-1][1]["counted_since"] > calls[-1][1]["since"]:
        calls.append(milliseconds(operator, "overview", span="month"))
    times, counted = [taken for taken, _ in calls], calls[-1][1]["all"]["total"]["turns"]
    print(f"overview, first ever: {counted} turns in {sum(times):.0f} ms")
    print(f"  of its {len(times)} replies, the longest: {max(times):.0f} ms")
    cases = [(f"overview, {span}", "overview", {"span": span}) for span in ("hour", "day", "week", "month")]
    for name, path, query in [*cases, *((f"threads, {name}", "threads", it) for name, it in LISTS.items())]:
        print(
            f"{name}: {statistics.median(milliseconds(operator, path, **query)[0] for _ in range(5)):.0f} ms"
        )
    total, after = 0, ""
    while after is not None:
        taken, reply = milliseconds(operator, "threads", agent="removed", after=after)
        total, after = total + taken, reply["next"]
    print(f"threads, no match, to the oldest: {total:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1_000_000)
    parser.add_argument("--days", type=float, default=29)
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
        agents = {name: {"engine": "workflow", "url": f"{engine.url}/run"} for name in AGENTS}
        adapter = stack.enter_context(
            Adapter({"store": {"url": url}, "keys": KEYS, "agents": agents}, folder)
        )
        measure(Operator(adapter.url).sign_in())


if __name__ == "__main__":
    main()
