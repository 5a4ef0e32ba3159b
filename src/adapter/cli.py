"""The `adapter` command. Each module of `adapter.commands` adds its own subcommand."""

import argparse
import importlib
import io
import pkgutil
import sys
from importlib.metadata import version

import adapter.commands
from adapter.model.errors import ConfigError
from adapter.store.errors import StoreError


def main(argv: list[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):  # UTF-8 whatever the locale
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    parser = argparse.ArgumentParser(
        prog="adapter", description="Makes any agent engine look like OpenAI's stateful Responses API."
    )
    parser.add_argument("--version", action="version", version=version("responses-adapter"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in pkgutil.iter_modules(adapter.commands.__path__):
        importlib.import_module(f"adapter.commands.{module.name}").register(commands)
    args = parser.parse_args(argv)
    try:
        status: int = args.run(args)
    except (ConfigError, StoreError) as error:
        print(f"adapter: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status
