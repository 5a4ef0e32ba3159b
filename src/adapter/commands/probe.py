"""`adapter probe`: a short conversation with one agent's engine, shown event by event."""

import argparse
import json
import math
import os
import re
from pathlib import Path
from typing import Any

from adapter.model.errors import ConfigError


def register(commands: Any) -> None:
    about = "talk to an agent's engine, and show each event, the rule that matched and what came out"
    parser = commands.add_parser("probe", help=about, description=about)
    add = parser.add_argument
    add("agent", metavar="AGENT")
    add("--config", type=Path, required=True, metavar="FILE")
    add("--prompt", action="append", default=[], metavar="TEXT", help="for turn 1; repeat it for 2 and 3")
    add("--file", action="append", default=[], type=Path, help="attach it to turn 1; can be repeated")
    add("--vars", type=_json_object, default={}, metavar="JSON", help="laid over the agent's own")
    add("--extra-fields", type=_json_object, default={}, metavar="JSON")
    add(
        "--skip",
        action="append",
        default=[],
        choices=("session", "usage", "cancel"),
        help="leave a check out",
    )
    add("--timeout", type=_seconds, default=60, metavar="SECONDS", help="for each turn (default: 60)")
    add("--record", type=Path, metavar="FILE", help="save the exchange, with secrets hidden")
    add("--replay", type=Path, metavar="FILE", help="use a saved exchange in place of the engine")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from rich.console import Console

    from adapter.config.loader import load
    from adapter.engines.agent import Agent
    from adapter.engines.redaction import Redactor, under_secret_names
    from adapter.engines.registry import settings_of
    from adapter.probe.conversation import PROMPTS
    from adapter.probe.request import read_flags
    from adapter.probe.run import ProbeOptions, probe

    config = load(args.config, settings_of)
    if args.agent not in config.agents:
        raise ConfigError(f"{args.config} has no agent {args.agent!r}; it has {', '.join(config.agents)}")
    agent = Agent(args.agent, config.agent(args.agent), config.limits)
    if len(args.prompt) > (0 if args.replay else len(PROMPTS)):
        raise ConfigError("--prompt: the probe has three turns, and a replay has its own prompts")
    if args.file and not agent.engine.abilities.files:
        raise ConfigError(f"--file: the agent {args.agent!r} takes no files")
    fields = {"vars": args.vars, "extra_fields": args.extra_fields}
    request, files = read_flags(config, agent, args.prompt, args.file, fields)
    options = ProbeOptions(
        prompts=args.prompt,
        files=files,
        vars=request.vars or {},
        extra_fields=request.extra_fields,
        skip=args.skip,
        seconds=args.timeout,
        record=args.record,
        replay=args.replay,
    )
    given = under_secret_names([args.vars, args.extra_fields])
    redactor = Redactor(agent.settings, [*given, *_from_environment(args.config)], agent.upstream.secrets)
    return 0 if asyncio.run(probe(agent, options, redactor, Console())) else 1


def _from_environment(config: Path) -> list[str]:
    """What a config keeps out of its own text may be secret. Where an engine runs is worth seeing."""
    values = (os.environ.get(name, "") for name in re.findall(r"\$\{(\w+)\}", config.read_text("utf-8-sig")))
    return [value for value in values if not value.startswith(("http://", "https://"))]


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("""must be a JSON object, such as '{"plan": "free"}'""")
    return value


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise argparse.ArgumentTypeError("must be a number of seconds above 0")
    return seconds
