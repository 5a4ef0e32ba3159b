"""`adapter erase`"""

import argparse
import asyncio
import sys
import time
from typing import TYPE_CHECKING

from adapter.commands import Commands, add_config, load_config

if TYPE_CHECKING:
    from adapter.config.settings import Config


def register(commands: Commands) -> None:
    parser = commands.add_parser("erase", help="remove all that one end user has stored")
    add_config(parser)
    parser.add_argument("--key", required=True, metavar="NAME", help="the key's name, not its secret")
    parser.add_argument("--user", required=True, help="the end user; '' is the key's shared bucket")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from adapter.telemetry import logs

    logs.configure()
    config = load_config(args.config)
    threads, files, missed = asyncio.run(_erase(config, args.key, args.user))
    # A key may have left the config since it stored something, so an unknown one is still looked for.
    if not (threads or files) and args.key not in {key.name for key in config.keys}:
        print("adapter: no key is named so, and nothing is stored under it; give its name", file=sys.stderr)
        return 1
    print(f"Erased {threads} threads and {files} files.")
    if missed:
        print(f"adapter: {missed} engine sessions are left; the log above names them", file=sys.stderr)
    return 1 if missed else 0


async def _erase(config: "Config", key: str, user: str) -> tuple[int, int, int]:
    from adapter.app import close_pools, prepare_config
    from adapter.store import tidying
    from adapter.store.database import Database
    from adapter.store.queries import removal
    from adapter.turns.background import Background
    from adapter.turns.running.session_cleaner import SessionCleaner

    loaded, db = prepare_config(config), Database(config.store.url)
    sessions, missed = SessionCleaner(loaded.agents.get, Background()), 0
    await db.open(serving=False)
    try:
        threads, files = await db.read(removal.holdings, key, user)
        async for abandoned in tidying.in_batches(db, removal.erase, key, user):
            missed += await sessions.delete(abandoned)
        await tidying.catch_up(db, time.time())  # an earlier erase may have been cut short
    finally:
        await close_pools(loaded)
        await db.close()
    return threads, files, missed
