"""One module for each subcommand, with `register(commands)`. They import what is heavy only when they run."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from adapter.config.settings import Config

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, required=True, metavar="FILE", help="the TOML config")


def add_port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=port, default=8080, metavar="N", help="default 8080; 0 picks a free one"
    )


def port(text: str) -> int:
    if not 0 <= int(text) <= 65535:
        raise ValueError(text)
    return int(text)


def load_config(path: Path) -> "Config":
    from adapter.config.loader import load
    from adapter.engines.registry import settings_of

    return load(path, settings_of)
