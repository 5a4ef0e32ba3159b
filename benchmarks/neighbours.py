"""What the worst legal requests do to another key, and to the adapter's memory."""

import asyncio
import contextlib
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from benchmarks import bystander, drive, report
from benchmarks.heavy_caller import HeavyCaller
from benchmarks.remote_cable import RemoteCable
from benchmarks.report import Row
from benchmarks.worst_requests import CASES, USUAL_MIB
from tests.support.adapter import AdapterProcess
from tests.support.postgres import Postgres
from tests.support.processes import free_port

STORES = {"sqlite": "SQLite", "postgres": "PostgreSQL at 1 ms"}
TARGETS = {
    "longest_wait_ms": ("longest wait of a neighbour's delta, ms", 400),
    "slowest_turn_ms": ("a neighbour's slowest turn, ms", 500),
    "failures": ("failed turns", 0),
    "peak_mib": ("peak memory, MiB", 2048),
}
USUAL_WAIT_MS = 100
DETAILS = (
    "| Store | Request | Seconds | Longest wait, ms | Slowest turn, ms | Failures | Peak memory, MiB |\n"
    "|---|---|--:|--:|--:|--:|--:|"
)
# As long as the `openai` SDK waits by default.
STEP_SECONDS = 600
# Work that a request leaves behind is its harm too.
AFTERMATH_SECONDS = 0.5
CONFIG = """
store.url = "{store_url}"
keys = [
    {{ name = "heavy", secret = "{heavy}", chat_header = "x-chat" }},
    {{ name = "bystander", secret = "{bystander}" }},
]
agents.sink = {{ engine = "workflow", url = "http://127.0.0.1:{sink_port}/" }}
agents.stuck.engine = "workflow"
agents.stuck.url = "http://127.0.0.1:{sink_port}/stuck"
agents.stuck.cancel_url = "http://127.0.0.1:{sink_port}/stuck"
agents.graph = {{ engine = "ag-ui", url = "http://127.0.0.1:{sink_port}/graph" }}
agents.clock = {{ engine = "workflow", url = "http://127.0.0.1:{clock_port}/" }}
"""


@dataclass
class Step:
    request: str
    huge: bool
    seconds: float
    longest_wait_ms: float
    slowest_turn_ms: float
    failures: int
    """The neighbour's, and one more if the request itself went wrong."""
    peak_mib: float


def rows(folder, engine, options):
    """The worst figures of each store. Each request's own go to standard error, as a table."""
    print(DETAILS, file=sys.stderr)
    with bystander.Bystander() as neighbour:
        for store in options.store:
            steps = []
            with _databases(store) as new_database:
                for case in options.case:
                    trial = _Trial(STORES[store], neighbour, steps)
                    trial.run(CASES[case], folder, new_database(case), shared=store == "postgres")
            if usual := [step for step in steps if not step.huge]:
                title = f"Worst requests of up to {USUAL_MIB} MiB, {STORES[store]}"
                yield _worst(title, usual, "longest_wait_ms", USUAL_WAIT_MS)
            for figure, (_, most) in TARGETS.items():
                yield _worst(f"Worst requests, {STORES[store]}", steps, figure, most)


def _worst(title, steps, figure, most):
    worst = max(steps, key=lambda step: getattr(step, figure))
    value = getattr(worst, figure)
    where = worst.request if value else f"{len(steps)} kinds of request"
    return Row(f"{title}: {TARGETS[figure][0]}", where, value, most)


@contextlib.contextmanager
def _databases(store):
    if store == "sqlite":
        yield lambda case: f"sqlite:///{case}.db"
        return
    with Postgres(fsync=True) as postgres, RemoteCable(postgres) as cable:
        cable.set_latency(1)
        yield lambda case: cable.reroute(postgres.new_database())


class _Trial:
    """One case, on a new adapter and a new store."""

    def __init__(self, store_name, neighbour, steps):
        self._store_name, self._neighbour, self._steps = store_name, neighbour, steps

    def run(self, case, folder, store_url, shared):
        """A shared store gets an idle replica too, which fails the first's turns should a lease run out."""
        ports = {"sink_port": free_port(), "clock_port": self._neighbour.engine_port}
        config = CONFIG.format(store_url=store_url, heavy=drive.KEY, bystander=bystander.SECRET, **ports)
        with contextlib.ExitStack() as running:
            for _ in range(2 if shared else 1):
                self._adapter = AdapterProcess(config, folder).start()
                running.callback(self._adapter.kill)
            with contextlib.suppress(_WentWrong):
                asyncio.run(self._call(case, ports["sink_port"]))

    async def _call(self, case, sink_port):
        headers, timeout = {"authorization": f"Bearer {drive.KEY}"}, aiohttp.ClientTimeout()
        async with aiohttp.ClientSession(self._adapter.url, headers=headers, timeout=timeout) as http:
            caller = HeavyCaller(http)
            async with bystander.serving(sink_port, caller.engine):
                await case(caller, self._measured)

    @contextlib.asynccontextmanager
    async def _measured(self, request, huge=False):
        process, problem = Path(f"/proc/{self._adapter.pid}"), None
        await asyncio.to_thread(self._neighbour.begin, self._adapter.url)
        (process / "clear_refs").write_text("5")  # the peak starts again from the present size
        started = time.monotonic()
        try:
            async with asyncio.timeout(STEP_SECONDS):
                yield
        except (drive.WrongReply, aiohttp.ClientError, TimeoutError) as error:
            problem = error
        seconds = time.monotonic() - started
        await asyncio.sleep(AFTERMATH_SECONDS)
        harm = await asyncio.to_thread(self._neighbour.end)
        peak = int(re.search(r"VmHWM:\s+(\d+)", (process / "status").read_text())[1]) / 1024
        harm.failures += problem is not None
        self._steps.append(step := Step(request, huge, seconds, **vars(harm), peak_mib=peak))
        targets = {figure: most for figure, (_, most) in TARGETS.items()}
        targets |= {} if huge else {"longest_wait_ms": USUAL_WAIT_MS}
        cells = (_marked(getattr(step, figure), most) for figure, most in targets.items())
        request += f" (**{problem!r}**)" if problem else ""
        print(report.line(self._store_name, request, f"{seconds:.1f}", *cells), file=sys.stderr)
        if problem:
            raise _WentWrong


class _WentWrong(Exception):
    """The rest of a case builds on the step that failed."""


def _marked(value, most):
    return f"{value:,.0f}" if value <= most else f"**{value:,.0f}**"
