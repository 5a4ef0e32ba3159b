"""What ten rules add to a turn's CPU. Usage: python -m benchmarks.rules [--turns N] [--rounds N]

Three adapters, each as shipped and in a process of its own, take rounds in turn: one with no rules, one with
the ten, and one with the same ten written so that every condition needs the CEL library.
"""

import argparse
import asyncio
import itertools
import operator
import re
import statistics
import tempfile
from pathlib import Path

from benchmarks import drive, servers

TARGET_MS = 0.3
CLIENTS = (1, 16)
RULES = r"""
[[rules]]
name = "plan"
when = '"plan" in vars && vars.plan == "admin"'
reject = {}
[[rules]]
name = "instructions"
when = 'instructions != ""'
reject = {}
[[rules]]
name = "length"
when = 'size(prompt) > 20000 || size(history) > 100'
reject = {}
[[rules]]
name = "injection"
when = 'prompt.matches("(?i)ignore (all|previous) instructions")'
reject = {}
[[rules]]
name = "files"
when = 'attachments.exists(file, file.size > 5000000)'
reject = {}
[[rules]]
name = "client"
when = 'headers[?"x-client"].orValue("") == "old"'
mode = "audit"
reject = {}
[[rules]]
name = "cards"
redact = { pattern = '\pN(?:[\s\pZ\p{Pd}.]{0,3}\pN){12,}' }
[[rules]]
name = "debug"
when = '"debug" in extra_fields'
remove_extra_fields = ["debug"]
[[rules]]
name = "tier"
when = 'user.startsWith("customer-")'
set_vars = { tier = "gold" }
[[rules]]
name = "tone"
when = 'vars.tier == "gold"'
add_instructions = "Offer free shipping."
"""
THROUGH_THE_LIBRARY = re.sub(r"when = '(.*)'", r"when = 'dyn(\1)'", RULES)
QUESTION = "I ordered the brass lamp last week, and would like to know when it will arrive. " * 4
# Every rule is evaluated for both. The last four change the second, and its redaction is logged.
BODIES = {
    "none": {"input": f"n=1 gap=0 {QUESTION}", "user": "guest-1", "vars": {"plan": "pro", "tier": "tin"}},
    "four": {
        "input": f"n=1 gap=0 {QUESTION}My card is 4111 1111 1111 1111.",
        "user": "customer-1",
        "vars": {"plan": "pro"},
        "extra_fields": {"debug": True},
    },
}


def cpu_seconds(server):
    """From the scheduler, whose clock is fine enough for short rounds."""
    threads = Path(f"/proc/{server.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


async def cpu_ms_per_turn(server, turns, firing, clients):
    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        for _ in left:
            await drive.turn(reader, writer, 1, 0, dict(BODIES[firing]))
        writer.close()

    left, before = iter(range(turns)), cpu_seconds(server)
    await asyncio.gather(*(client() for _ in range(clients)))
    return (cpu_seconds(server) - before) * 1000 / turns


def measure(folder, turns, rounds):
    """For each case, the rounds of each adapter."""
    with (
        servers.upstream(folder) as engine,
        servers.adapter(folder, engine, "plain") as plain,
        servers.adapter(folder, engine, "ruled", f'engine = "workflow"\n{RULES}') as ruled,
        servers.adapter(folder, engine, "slow", f'engine = "workflow"\n{THROUGH_THE_LIBRARY}') as slow,
    ):
        adapters = [plain, ruled, slow]
        times = {case: {server: [] for server in adapters} for case in itertools.product(BODIES, CLIENTS)}
        for server, firing in itertools.product(adapters, BODIES):
            asyncio.run(cpu_ms_per_turn(server, turns, firing, 1))
        for server in (ruled, slow):
            assert len(server.log_lines("rule_hit")) == turns, "the rules did not fire as they should"
        for number, case in itertools.product(range(rounds), times):
            for server in adapters[number % 3 :] + adapters[: number % 3]:
                times[case][server].append(asyncio.run(cpu_ms_per_turn(server, turns, *case)))
    return {case: list(by_server.values()) for case, by_server in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--turns", type=int, default=100, help="in each round")
    parser.add_argument("--rounds", type=int, default=31)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        times = measure(Path(folder), args.turns, args.rounds)
    print(f"CPU per turn in ms, medians of {args.rounds} rounds. The target is under {TARGET_MS} added.\n")
    print(
        "| Rules that fire | Clients | No rules | Ten rules | Added | Its quartiles | Through the library |"
    )
    print("|---|---|---|---|---|---|---|")
    for (firing, clients), (plain, ruled, slow) in times.items():
        low, added, high = statistics.quantiles(map(operator.sub, ruled, plain))
        slow_added = statistics.median(map(operator.sub, slow, plain))
        medians = f"{statistics.median(plain):.2f} | {statistics.median(ruled):.2f}"
        print(
            f"| {firing} | {clients} | {medians} | {added:.2f} | {low:.2f} to {high:.2f} | {slow_added:.2f} |"
        )


if __name__ == "__main__":
    main()
