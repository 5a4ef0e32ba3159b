"""`adapter store copy` and `adapter store forget`"""

import argparse
import asyncio

from adapter.commands import Commands, add_config, load_config, progress_bar


def register(commands: Commands) -> None:
    parser = commands.add_parser("store", help="copy a store, or strike engine sessions off its list")
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    copy = actions.add_parser("copy", help="copy a SQLite store, whole, into an empty PostgreSQL database")
    copy.add_argument("source", metavar="FROM", help="sqlite:///FILE")
    copy.add_argument("target", metavar="TO", help="postgresql://USER@HOST/DATABASE")
    copy.set_defaults(run=run_copy)
    forget = actions.add_parser(
        "forget", help="stop waiting for engine sessions that you have deleted yourself"
    )
    add_config(forget)
    forget.add_argument("--agent", required=True, metavar="NAME", help="it need not be in the config")
    forget.add_argument("--backend", metavar="URL", help="only those on this server")
    forget.add_argument("sessions", nargs="*", metavar="SESSION", help="default: all that no thread uses")
    forget.set_defaults(run=run_forget)


def run_copy(args: argparse.Namespace) -> int:
    from adapter.store.copy import copy

    with progress_bar("Copying rows") as advance:
        counts = copy(args.source, args.target, advance)
    print(f"Copied {counts['threads']} threads, {counts['responses']} responses and {counts['files']} files.")
    return 0


def run_forget(args: argparse.Namespace) -> int:
    count = asyncio.run(_forget(load_config(args.config).store.url, args))
    print(f"Forgot {count} engine sessions of the agent {args.agent}.")
    return 0


async def _forget(store_url: str, args: argparse.Namespace) -> int:
    from adapter.store.database import Database
    from adapter.store.removal import remote

    db, total, after = Database(store_url), 0, ""
    await db.open(serving=False)
    try:
        while True:
            count, after = await db.write_bulk(
                remote.forget, args.agent, args.backend, set(args.sessions), after
            )
            total += count
            if not after:
                return total
    finally:
        await db.close()
