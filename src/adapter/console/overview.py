"""The overview: each agent's figures over time, running turns, the latest failures and rule hits."""

import time
from dataclasses import dataclass
from typing import Any

import msgspec

from adapter.api.call import Call
from adapter.api.services import LoadedConfig
from adapter.console.reader import LongReads
from adapter.console.showing import redactor_for
from adapter.store.console import inspection, tallies
from adapter.store.console.tallies import HOUR, MINUTE, Tally
from adapter.store.sql import Transaction

# After this long a reply says how far it has counted, and the page asks again.
PATIENCE_SECONDS = 0.25
RUNNING_SHOWN = 20
FAILURES_SHOWN = 6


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


class Overview:
    def __init__(self, reader: LongReads) -> None:
        self._reader = reader

    async def show(self, call: Call) -> None:
        services, now = call.services, time.time()
        span = SPANS[call.query.choice("span", *SPANS) or "day"]
        shown, settled = await self._reader.read(_look, services.loaded, span, now)
        if settled:
            await services.db.write(tallies.keep, settled, now)
        hits = [{"rule": rule, "hits": count} for rule, count in services.rule_hits.most_common()]
        await call.json({**shown, "rule_hits": hits})


def _look(
    tx: Transaction, loaded: LoadedConfig, span: Span, now: float
) -> tuple[dict[str, Any], list[tuple[int, int, bytes]]]:
    """On a reader's thread, sums and all, so that streams go on meanwhile."""
    since = (int(now // span.step) - span.steps + 1) * span.step
    counted = tallies.count(tx, min(span.step, HOUR), since, now, PATIENCE_SECONDS)
    names = dict.fromkeys([*loaded.agents, *sorted({name for it in counted.periods.values() for name in it})])
    steps = {name: [Tally() for _ in range(span.steps)] for name in names}
    for start, period in counted.periods.items():
        for name, tally in period.items():
            steps[name][(start - since) // span.step].add(tally)
    running_count, running = inspection.running_now(tx, RUNNING_SHOWN)
    failures = inspection.latest_failures(tx, tallies.first_id_at(since), FAILURES_SHOWN)
    shown = {
        "now": now,
        "since": since,
        "step": span.step,
        "counted_since": counted.since,
        "all": _series([_sum([series[at] for series in steps.values()]) for at in range(span.steps)]),
        "agents": [{"name": name, **_series(series)} for name, series in steps.items()],
        "running_count": running_count,
        "running": running,
        "failures": [
            msgspec.structs.replace(
                turn, detail=redactor_for(loaded, turn.agent, turn.key_name).text(turn.detail)
            )
            for turn in failures
        ],
    }
    return shown, counted.settled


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
