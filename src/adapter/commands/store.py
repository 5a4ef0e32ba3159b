"""`adapter store copy`"""

import argparse

from adapter.commands import Commands


def register(commands: Commands) -> None:
    parser = commands.add_parser("store", help="work on a store that is not being served")
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    copy = actions.add_parser("copy", help="copy a SQLite store, whole, into an empty PostgreSQL database")
    copy.add_argument("source", metavar="FROM", help="sqlite:///FILE")
    copy.add_argument("target", metavar="TO", help="postgresql://USER@HOST/DATABASE")
    copy.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from adapter.store.copy import copy

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, disable=not console.is_terminal, transient=True) as bar:
        rows = bar.add_task("Copying rows", total=None)
        counts = copy(args.source, args.target, lambda done, of: bar.update(rows, completed=done, total=of))
    print(f"Copied {counts['threads']} threads, {counts['responses']} responses and {counts['files']} files.")
    return 0
