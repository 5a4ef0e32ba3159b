"""The overview: each agent's figures over time, running turns, the latest failures, rules and guards."""

import time
from dataclasses import dataclass
from typing import Any

from adapter.api.call import Call
from adapter.api.services import LoadedConfig
from adapter.console.finder import filter_text
from adapter.console.reader import LongReads
from adapter.console.showing import failure_views
from adapter.engines.agent import Agent
from adapter.store.console import failures, inspection, tallies
from adapter.store.console.browse import Filter
from adapter.store.console.inspection import Brief
from adapter.store.console.tallies import HOUR, MINUTE, ByAgent, Tally
from adapter.store.sql import Transaction
from adapter.turns.rule_figures import RuleFigures

# After this long a reply says how far it has counted, and the page asks again.
PATIENCE_SECONDS = 0.25
RUNNING_SHOWN = 20
FAILURES_SHOWN = 6
PERIODS_SEARCHED = 12


@dataclass(frozen=True, slots=True)
class Span:
    step: int
    steps: int


SPANS = {
    "hour": Span(MINUTE, 60),
    "day": Span(HOUR, 24),
    "week": Span(6 * HOUR, 28),
    "month": Span(24 * HOUR, 30),
}


async def show(reader: LongReads, call: Call) -> None:
    services, now = call.services, time.time()
    span = SPANS[call.query.choice("span", *SPANS) or "day"]
    shown, settled = await reader.read(_look, services.loaded, span, filter_text(call.query, "agent"), now)
    if settled:
        await services.db.write(tallies.keep, settled, now)
    await call.json({**shown, **_of_rules(services.rule_hits)})


def _of_rules(figures: RuleFigures) -> dict[str, Any]:
    hits = [{"rule": rule, "on": side, "hits": count} for (rule, side), count in figures.hits.most_common()]
    guards = [
        {
            "rule": rule,
            "on": side,
            "checks": guard.outcomes.total(),
            "unavailable": guard.outcomes["unavailable"],
            "mean_seconds": guard.seconds / guard.outcomes.total(),
            "longest_seconds": guard.longest_seconds,
        }
        for (rule, side), guard in sorted(figures.guards.items())
    ]
    return {"rule_hits": hits, "guards": guards}


def _look(
    tx: Transaction, loaded: LoadedConfig, span: Span, agent: str | None, now: float
) -> tuple[dict[str, Any], list[tuple[int, int, bytes]]]:
    """Works out the overview, sums and all. It runs on a reader's thread, so streams go on meanwhile."""
    since = (int(now // span.step) - span.steps + 1) * span.step
    seconds = min(span.step, HOUR)
    counted = tallies.count(tx, seconds, since, now, PATIENCE_SECONDS)
    names = dict.fromkeys([*loaded.agents, *sorted({name for it in counted.periods.values() for name in it})])
    if agent:  # it may have left the config, and have no turns
        names.setdefault(agent)
    steps = {name: [Tally() for _ in range(span.steps)] for name in names}
    for start, period in counted.periods.items():
        for name, tally in period.items():
            steps[name][(start - since) // span.step].add(tally)
    running_count, running = inspection.running_now(tx, agent, RUNNING_SHOWN)
    shown = {
        "now": now,
        "since": since,
        "step": span.step,
        "counted_since": counted.since,
        "all": _series([_sum([series[at] for series in steps.values()]) for at in range(span.steps)]),
        "agents": [
            {"name": name, **_series(series), "backends": _by_backend(series, loaded.agents.get(name))}
            for name, series in steps.items()
        ],
        "agent_is_configured": agent is None or agent in loaded.agents,
        "running_count": running_count,
        "running": running,
        "failures": failure_views(loaded, _latest_failures(tx, counted.periods, seconds, agent)),
    }
    return shown, counted.settled


def _latest_failures(
    tx: Transaction, periods: dict[int, ByAgent], seconds: int, agent: str | None
) -> list[Brief]:
    """Finds the latest failures. The counts say where to look, so a quiet agent's are found too."""
    starts = [
        start
        for start, period in periods.items()
        if any(tally.failed for name, tally in period.items() if agent in (None, name))
    ]
    found: list[Brief] = []
    for start in sorted(starts, reverse=True)[:PERIODS_SEARCHED]:
        if len(found) < FAILURES_SHOWN:
            wanted = Filter(agent, since=start, until=start + seconds)
            found += failures.newest(tx, wanted, failures.NEWEST, FAILURES_SHOWN - len(found))[0]
    return found


def _by_backend(steps: list[Tally], agent: Agent | None) -> list[dict[str, Any]]:
    """The figures of each backend in the config, and then of any that has left it, with no weight."""
    listed = {it.name: it for it in agent.backends} if agent and agent.backends.listed else {}
    names = dict.fromkeys([*listed, *sorted({name for step in steps for name in step.backends})])
    return [
        {
            "name": name,
            "weight": listed[name].weight if name in listed else None,
            "passed_over": name in listed and listed[name].passed_over,
            **_series([step.backends.get(name, Tally()) for step in steps]),
        }
        for name in names
    ]


def _series(steps: list[Tally]) -> dict[str, Any]:
    return {"total": _figures(_sum(steps)), "steps": [_figures(step) for step in steps]}


def _sum(parts: list[Tally]) -> Tally:
    total = Tally()
    for part in parts:
        total.add(part)
    return total


def _figures(tally: Tally) -> dict[str, Any]:
    return {
        "turns": tally.turns,
        "failed": tally.failed,
        "cancelled": tally.cancelled,
        "input_tokens": tally.input_tokens,
        "output_tokens": tally.output_tokens,
        "first_delta_median": tally.first_delta_seconds(0.5),
        "first_delta_p95": tally.first_delta_seconds(0.95),
    }
