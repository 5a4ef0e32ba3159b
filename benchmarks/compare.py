"""The adapter beside the floor and LiteLLM, on the four workloads."""

import asyncio
import contextlib
import statistics
import sys

from benchmarks import drive, report, servers
from benchmarks.report import CPU, Row

# The peer is slow enough to need fewer.
TURNS = {"single": 1500, "burst": 1200, "paced": 200, "crowd": 1000}
PEER_TURNS = {"single": 100, "burst": 64, "paced": 100, "crowd": 500}
MEASURES = (CPU, "first_delta_ms_p50", "rss_mb")
FLOOR_TARGETS = {"single": 5, "burst": 3, "paced": 2, "crowd": 2}


def rows(folder, engine, options):
    figures = compare(folder, engine, options.rounds or 3, with_peer=not options.quick)
    if options.chart:
        options.chart.write_text(report.chart(figures))

    def ratio(label, workload, measure, other, unit, most, own="adapter"):
        if other in figures[workload]:
            ours, theirs = (figures[workload][name][measure] for name in (own, other))
            yield Row(label, f"{ours:g} / {theirs:g} {unit}", ours / theirs, most)

    for workload in figures:
        yield from ratio(f"CPU per turn in `{workload}`, over LiteLLM's", workload, CPU, "LiteLLM", "ms", 0.1)
    for workload, most in FLOOR_TARGETS.items():
        yield from ratio(
            f"CPU per turn in `{workload}`, over the floor's", workload, CPU, "floor", "ms", most
        )
    yield from ratio(
        "First delta in `single`, over LiteLLM's", "single", "first_delta_ms_p50", "LiteLLM", "ms", 0.2
    )
    yield from ratio("Resident memory in `crowd`, over LiteLLM's", "crowd", "rss_mb", "LiteLLM", "MB", 1 / 3)
    yield from ratio(
        "CPU of a mapped engine in `burst`, over `workflow`'s", "burst", CPU, "adapter", "ms", 2, "mapped"
    )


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
