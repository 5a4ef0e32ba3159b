"""Prints the probe's rows and checklist. An engine's text is never markup or a control sequence."""

import re
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from adapter.engines.secrets import Redactor
from adapter.probe.conversation import ProbedTurn
from adapter.probe.finding import Finding
from adapter.probe.view import Row, rows

SHOWN_CHARACTERS = 2000
_CONTROL = re.compile("[\0-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029]")
_STYLES = {"ok": "green", "miss": "bold red", "n/a": "dim"}
_ROUTINE_HEADERS = frozenset({"host", "user-agent", "accept", "accept-encoding", "content-length"})


def print_exchange(console: Console, number: int, exchange: ProbedTurn, redactor: Redactor) -> None:
    table = Table(box=box.SIMPLE_HEAD, expand=True, show_edge=False, pad_edge=False)
    for title, share in (("Engine", 5), ("Rule", 2), ("Result", 3)):
        table.add_column(title, ratio=share, overflow="fold")
    for row in rows(exchange.trace, redactor):
        rules = _plain("unmatched", "yellow") if row.unmatched else _plain("\n".join(row.rules))
        table.add_row(_upstream(row), rules, _plain("\n".join(row.events), "green"))
    if exchange.error:
        table.add_row("", "", _plain(f"failed: {redactor.text(str(exchange.error))}", "red"))
    verdict = "" if not exchange.answers else " (approves)" if exchange.answers[0].approve else " (refuses)"
    console.print(_plain(f"Turn {number}{verdict}: {redactor.text(exchange.prompt)}", "bold"), table, "")


def print_trial(console: Console, redactor: Redactor, title: str, turns: Sequence[ProbedTurn]) -> None:
    """Prints only what was said, since the turns before have shown the engine's events."""
    console.print(_plain(title, "bold"))
    for turn in turns:
        console.print(_plain(f"> {redactor.text(turn.prompt)}", "cyan"))
        reply = f"failed: {turn.failure}" if turn.failure else turn.text
        console.print(_plain(f"< {redactor.text(reply)}", "red" if turn.failure else "green"))
    console.print()


def print_checklist(console: Console, findings: dict[str, Finding], redactor: Redactor) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column()
    table.add_column(overflow="fold")
    for name, finding in findings.items():
        verdict = Text(finding.verdict, _STYLES[finding.verdict])
        table.add_row(verdict, name, _plain(redactor.text(finding.detail)))
        if finding.hint:
            table.add_row("", "", _plain(finding.hint, "yellow"))
    console.print(table)


def _upstream(row: Row) -> Text:
    if row.kind == "request":
        headers = [f"{name}: {value}" for name, value in row.headers.items() if name not in _ROUTINE_HEADERS]
        return _plain("\n".join(filter(None, [f"> {row.text}", *headers, row.body])), "cyan")
    if row.kind == "reply":
        return _plain(f"< {row.text} {row.headers.get('content-type', '')}", "cyan")
    return _plain(row.text.strip())


def _plain(text: str, style: str = "") -> Text:
    if len(text) > SHOWN_CHARACTERS:
        text = f"{text[:SHOWN_CHARACTERS]}… ({len(text) - SHOWN_CHARACTERS} more characters)"
    return Text(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n")), style)
