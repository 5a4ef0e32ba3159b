"""What the four detectors on output add to `paced`: an adapter with them and one without take turns."""

import asyncio
import statistics

from benchmarks import drive, servers
from benchmarks.compare import TURNS
from benchmarks.report import CPU, Row

ROUNDS = 7
RULE = """
[[rules]]
name = "personal-data"
on = ["output"]
redact = { detect = ["card", "iban", "email", "phone"] }
"""


def rows(folder, engine, options):
    with (
        servers.adapter(folder, engine, "plain") as plain,
        servers.adapter(folder, engine, "detecting", f'engine = "workflow"\n{RULE}') as detecting,
    ):
        costs = {plain: [], detecting: []}
        for number in range(options.rounds or ROUNDS):
            for server in (plain, detecting) if number % 2 else (detecting, plain):
                run = asyncio.run(drive.measure(server.port, server.pid, "paced", TURNS["paced"]))
                costs[server].append(run[CPU])
    ratio = statistics.median(ours / theirs for theirs, ours in zip(*costs.values(), strict=True))
    without, with_them = map(statistics.median, costs.values())
    label = "CPU per turn in `paced` with the four detectors on output, over none"
    yield Row(label, f"{with_them:g} / {without:g} ms", ratio, 1.5)
