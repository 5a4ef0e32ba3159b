"""The adapter beside the floor and LiteLLM, on the four workloads."""

import asyncio
import contextlib
import statistics
import sys

from benchmarks import drive, servers

# Enough turns for the kernel's 10 ms clock. The peer is slow enough to need fewer.
TURNS = {"single": 1500, "burst": 1200, "paced": 200, "crowd": 1000}
PEER_TURNS = {"single": 100, "burst": 64, "paced": 100, "crowd": 500}
MEASURES = ("cpu_ms_per_turn", "first_delta_ms_p50", "rss_mb")


def compare(folder, engine, rounds, with_peer):
    """The medians of interleaved runs, as figures[workload][server][measure]."""
    chosen = {
        "floor": servers.floor(folder, engine),
        "adapter": servers.adapter(folder, engine, "adapter"),
        "mapped": servers.mapped(folder, engine),
        **({"LiteLLM": servers.litellm(folder, engine)} if with_peer else {}),
    }
    runs = {workload: {} for workload in drive.WORKLOADS}
    with contextlib.ExitStack() as running:
        for server in chosen.values():
            running.enter_context(server)
        for workload, by_server in runs.items():
            for _ in range(rounds):
                for name, server in chosen.items():
                    if name != "mapped" or workload == "burst":
                        turns = (PEER_TURNS if name == "LiteLLM" else TURNS)[workload]
                        run = asyncio.run(drive.measure(server.port, server.pid, workload, turns))
                        by_server.setdefault(name, []).append(run)
                        print(f"{name:8}", run, file=sys.stderr)
    return {
        workload: {name: _medians(its_runs) for name, its_runs in by_server.items()}
        for workload, by_server in runs.items()
    }


def _medians(runs):
    return {measure: statistics.median(run[measure] for run in runs) for measure in MEASURES}
