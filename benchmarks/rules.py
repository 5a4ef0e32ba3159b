"""What ten rules add to a turn's CPU: an adapter with them and one without take short rounds in turn."""

import asyncio
import itertools
import operator
import statistics
from pathlib import Path

from benchmarks import drive, servers
from benchmarks.report import Row
from tests.support.processes import wait_until

TURNS, ROUNDS = 100, 31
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


async def cpu_ms_per_turn(server, firing):
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    before = cpu_seconds(server)
    for _ in range(TURNS):
        await drive.turn(reader, writer, 1, 0, dict(BODIES[firing]))
    writer.close()
    return (cpu_seconds(server) - before) * 1000 / TURNS


def rows(folder, engine, options):
    with (
        servers.adapter(folder, engine, "plain") as plain,
        servers.adapter(folder, engine, "ruled", f'engine = "workflow"\n{RULES}') as ruled,
    ):
        costs = {firing: {plain: [], ruled: []} for firing in BODIES}
        for server, firing in itertools.product((plain, ruled), BODIES):
            asyncio.run(cpu_ms_per_turn(server, firing))
        wait_until(lambda: len(ruled.log_lines("rule_hit")) == TURNS, what="the rules to fire")
        for number, firing in itertools.product(range(ROUNDS), BODIES):
            for server in (plain, ruled) if number % 2 else (ruled, plain):
                costs[firing][server].append(asyncio.run(cpu_ms_per_turn(server, firing)))
    for firing, cost in costs.items():
        added = statistics.median(map(operator.sub, cost[ruled], cost[plain]))
        measured = (
            f"{statistics.median(cost[ruled]):.2f} ms with, {statistics.median(cost[plain]):.2f} without"
        )
        yield Row(f"CPU ms that ten rules add to `single`, when {firing} fire", measured, round(added, 2))
