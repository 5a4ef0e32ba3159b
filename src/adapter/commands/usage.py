"""`adapter usage`"""

import argparse
import datetime
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adapter.commands import Commands, add_config, load_config, opened_store
from adapter.model.errors import ConfigError

if TYPE_CHECKING:
    from adapter.wire.report import Rows


def register(commands: Commands) -> None:
    parser = commands.add_parser("usage", help="report what was spent, by key, agent, user or day")
    add_config(parser)
    for flag, name, meaning in (
        ("--from", "first", "the first day, in UTC; default: the 1st of the last day's month"),
        ("--to", "last", "the last day, which is included; default: today"),
    ):
        parser.add_argument(flag, dest=name, type=_date, metavar="DATE", help=meaning)
    parser.add_argument("--by", default="key", help="any of key,agent,user,day; default: key")
    parser.add_argument("--format", choices=("table", "csv", "json"), type=str.lower, default="table")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from adapter.model.spending import date_of
    from adapter.store.queries import ledger
    from adapter.wire import report

    try:
        by = report.groups(args.by)
    except ValueError as wanted:
        raise ConfigError(f"--by must be {wanted}") from None
    try:
        first, last = report.days(args.first, args.last, time.time())
    except ValueError as wanted:
        raise ConfigError(f"--from must be {wanted}") from None
    with opened_store(load_config(args.config)) as store:
        rows = store.read(lambda tx: ledger.report(tx, by, first, last))
    if args.format == "table":
        print(f"From {date_of(first)} to {date_of(last)}, in UTC\n")
        _print_table(by, rows)
    else:
        written = report.as_csv(by, rows) if args.format == "csv" else report.as_json(by, rows) + b"\n"
        sys.stdout.flush()
        sys.stdout.buffer.write(written)
    return 0


def _print_table(by: Sequence[str], rows: "Rows") -> None:
    """Prints columns as wide as they need to be, since a figure that is cut or folded would mislead."""
    from rich.cells import cell_len

    from adapter.model.spending import Spending, plain
    from adapter.wire.report import FIGURES, figures

    total = (("total", *[" "] * (len(by) - 1)), sum((spent for _, spent in rows), Spending()))
    places = max(len(plain(spent.cost).partition(".")[2]) for _, spent in (*rows, total))
    lines = [[*by, *FIGURES]]
    for group, spent in (*rows, total):
        amounts = figures(spent).items()
        lines.append(
            [
                *map(_shown, group),
                *(f"{it:,.{places}f}" if name == "cost" else f"{it:,}" for name, it in amounts),
            ]
        )
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        print(
            "  ".join(
                cell + gap if place < len(by) else gap + cell
                for place, (cell, gap) in enumerate(zip(line, gaps, strict=True))
            )
        )


def _shown(name: object) -> str:
    """A name as it is, or quoted and escaped if it could steer the terminal."""
    text = str(name)
    return (text or "-") if text.isprintable() else repr(text)


def _date(text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date such as 2027-01-31") from None
