"""The overview: each agent's figures over time, each key's spending, running turns, failures and rules."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from adapter.api.call import Call
from adapter.api.query import invalid
from adapter.api.services import LoadedConfig
from adapter.console import access, spending
from adapter.console.finder import filter_text
from adapter.console.reader import LongReads
from adapter.console.showing import failure_views
from adapter.engines.agent import Agent
from adapter.model.spending import date_of
from adapter.rules import budgets
from adapter.store.console import failures, inspection, outages, tallies
from adapter.store.console.browse import Filter
from adapter.store.console.inspection import Brief
from adapter.store.console.outages import Server
from adapter.store.console.tallies import DAY, HOUR, MINUTE, Counted, Settled
from adapter.store.console.tally import Tally
from adapter.store.queries import ledger
from adapter.store.sql import Transaction
from adapter.turns.rule_figures import RuleFigures
from adapter.wire import report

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
    "month": Span(DAY, 30),
}
REPORT_FORMATS = {
    "csv": (report.as_csv, "text/csv; charset=utf-8"),
    "json": (report.as_json, "application/json"),
}


async def show(reader: LongReads, call: Call) -> None:
    services, query, now = call.services, call.query, time.time()
    span = SPANS[query.choice("span", *SPANS) or "day"]
    operator = await access.operator(call)
    wanted = Filter(filter_text(query, "agent"), filter_text(query, "key"), keys=operator.keys)
    await access.audit_read(call, "overview", **_given(agent=wanted.agent, key=wanted.key))
    shown, settled = await reader.read(_look, services.loaded, span, wanted, now)
    if settled:
        await services.db.write_bulk(tallies.keep, settled, now)
    await call.json(shown | _of_rules(services.rule_hits) if operator.keys is None else shown)


async def download_report(reader: LongReads, call: Call) -> None:
    """Sends the report of `adapter usage`, for the keys that the operator sees."""
    query = call.query
    try:
        by = report.groups(query.text("by") or "key")
    except ValueError as error:
        raise invalid("by", str(error)) from None
    try:
        first, last = report.days(query.date("from"), query.date("to"), time.time())
    except ValueError as error:
        raise invalid("from", str(error)) from None
    form = query.choice("format", *REPORT_FORMATS) or "csv"
    wanted = Filter(key=filter_text(query, "key"), keys=(await access.operator(call)).keys)
    dates = {"from": str(date_of(first)), "to": str(date_of(last))}
    await access.audit(call, "report", **dates, by=",".join(by), format=form, **_given(key=wanted.key))
    body = await reader.read(_report, form, by, first, last, wanted.team)
    name = f"spending-{dates['from']}-to-{dates['to']}.{form}"
    call.reply_headers["content-disposition"] = f'attachment; filename="{name}"'
    await call.start(REPORT_FORMATS[form][1], length=len(body))
    await call.write_pieces([body])


def _given(**filters: str | None) -> dict[str, str]:
    return {name: value for name, value in filters.items() if value}


def _report(
    tx: Transaction, form: str, by: Sequence[str], first: int, last: int, keys: frozenset[str] | None
) -> bytes:
    return REPORT_FORMATS[form][0](by, ledger.report(tx, by, first, last, keys))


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
    tx: Transaction, loaded: LoadedConfig, span: Span, wanted: Filter, now: float
) -> tuple[dict[str, Any], Settled]:
    """Works out the overview, sums and all. It runs on a reader's thread, so streams go on meanwhile."""
    since = (int(now // span.step) - span.steps + 1) * span.step
    counted = tallies.count(tx, span.step, since, now, wanted.team, PATIENCE_SECONDS)
    used = {name for _, _, period in counted.periods for name in period}
    known = _agents_of(loaded, wanted.keys, used)
    # The one that was asked for may have left the config, and have no turns.
    names = [*_agents_of(loaded, wanted.team, used), *sorted(used), *filter(None, [wanted.agent])]
    steps = {name: [Tally() for _ in range(span.steps)] for name in names}
    for start, _, period in counted.periods:
        for name, tally in period.items():
            steps[name][(start - since) // span.step].add(tally)
    down = _backends_down(tx, known)
    accounts = budgets.accounts(tx, loaded.config.keys, now)
    accounts = [it for it in accounts if wanted.keys is None or it.key in wanted.keys]
    chosen = [it for it in accounts if wanted.key in (None, it.key)]
    running_count, running = inspection.running_now(tx, wanted.agent, wanted.team, RUNNING_SHOWN)
    shown = {
        "now": now,
        "since": since,
        "step": span.step,
        "counted_since": counted.since,
        "all": _series([_sum([series[at] for series in steps.values()]) for at in range(span.steps)]),
        "agents": [
            {"name": name, **_series(series), "backends": _by_backend(series, known.get(name), down)}
            for name, series in steps.items()
        ],
        "agent_is_configured": wanted.agent is None or wanted.agent in known,
        "keys": sorted(account.key for account in accounts),
        "spending": spending.view(chosen, loaded.config.keys),
        "running_count": running_count,
        "running": running,
        "failures": failure_views(loaded, _latest_failures(tx, counted, wanted)),
    }
    return shown, counted.settled


def _agents_of(loaded: LoadedConfig, keys: frozenset[str] | None, used: set[str]) -> dict[str, Agent]:
    """The config's agents that those keys may use, or have used."""
    theirs = used | loaded.agents_of(keys)
    return {name: agent for name, agent in loaded.agents.items() if name in theirs}


def _latest_failures(tx: Transaction, counted: Counted, wanted: Filter) -> list[Brief]:
    """Finds the latest failures. The counts say where to look, so a quiet agent's are found too."""
    found: list[Brief] = []
    for since, until in itertools.islice(_times_of_failures(counted, wanted.agent), PERIODS_SEARCHED):
        if room := FAILURES_SHOWN - len(found):
            found += failures.newest(tx, replace(wanted, since=since, until=until), failures.NEWEST, room)[0]
    return found


def _times_of_failures(counted: Counted, agent: str | None) -> Iterator[tuple[int, int]]:
    """The minutes and hours in which turns failed, newest first."""
    for start, seconds, period in counted.periods:
        hours = {hour for name, it in period.items() if agent in (None, name) for hour in it.failed_hours}
        for hour in sorted(hours, reverse=True):
            since = start + hour * HOUR if seconds == DAY else start
            yield since, since + min(seconds, HOUR)


def _backends_down(tx: Transaction, agents: dict[str, Agent]) -> set[Server]:
    listed = [(name, it) for name, agent in agents.items() if agent.backends.listed for it in agent.backends]
    offset = time.time() - time.monotonic()
    failed_here = {(name, it.name): offset + moment for name, it in listed if (moment := it.failed_at)}
    return outages.down(tx, failed_here) if listed else set()


def _by_backend(steps: list[Tally], agent: Agent | None, down: set[Server]) -> list[dict[str, Any]]:
    """The figures of each backend in the config, and then of any that has left it, with no weight."""
    listed = {it.name: it for it in agent.backends} if agent and agent.backends.listed else {}
    names = dict.fromkeys([*listed, *sorted({name for step in steps for name in step.backends})])
    return [
        {
            "name": name,
            "weight": listed[name].weight if name in listed else None,
            "is_down": agent is not None and name in listed and (agent.name, name) in down,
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
