"""`adapter check`"""

import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING

from adapter.commands import Commands, add_config, load_config
from adapter.model.errors import ConfigError
from adapter.wire.bases import AGENT, PLAIN, STATEFUL

if TYPE_CHECKING:
    from adapter.config.keys import KeySettings

SOON_DAYS = 14
BASES = {"/api/agents": STATEFUL, "/agent": AGENT, "/v1": PLAIN}


def register(commands: Commands) -> None:
    parser = commands.add_parser("check", help="check a config without starting anything")
    add_config(parser)
    trial = parser.add_argument_group("to try a request or an answer against the rules")
    trial.add_argument("--request", type=Path, metavar="FILE", help="a Responses or Chat Completions body")
    trial.add_argument("--answer", type=Path, metavar="FILE", help="a text, as the agent's answer to it")
    trial.add_argument("--base", choices=BASES, help="the base URL that it is sent to; default /api/agents")
    trial.add_argument("--key", metavar="NAME", help="the key's name, if there are several")
    trial.add_argument("--agent", metavar="NAME", help="default: the body's `model`, or the key's only agent")
    trial.add_argument(
        "--header", action="append", default=[], metavar="'NAME: VALUE'", help="can be repeated"
    )
    trial.add_argument("--claims", metavar="JSON", help="for a key that takes JWTs: the token's claims")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from adapter.app import prepare_config

    is_trial = args.request or args.answer
    if not is_trial and (args.base or args.key or args.agent or args.header or args.claims):
        raise ConfigError(
            "--base, --key, --agent, --header and --claims go with --request FILE or --answer FILE"
        )
    config = load_config(args.config)
    try:
        loaded = prepare_config(config)
    except ConfigError as error:
        raise ConfigError(f"{args.config}: {error}") from None
    print(f"{args.config} is fine.")
    if is_trial:
        from adapter.dry_run import Trial, dry_run

        trial = Trial(
            request=args.request,
            answer=args.answer,
            base=BASES.get(args.base, STATEFUL),
            key=args.key,
            agent=args.agent,
            header_lines=args.header,
            claims=args.claims,
        )
        print(dry_run(config, trial))
        return 0
    for name, agent in loaded.agents.items():
        keys = ", ".join(key for key, grant in loaded.keyring.by_name.items() if name in grant.agents)
        print(f"  agent {name}: {agent.settings.engine}, for the keys: {keys or 'none'}")
        for backend in agent.backends if agent.backends.listed else ():
            print(f"    backend {backend.name}: weight {backend.weight:g}")
    for key in config.keys:
        _describe(key, time.time())
    for rule in config.rules:
        sides = f" on {' and '.join(sorted(rule.on))}" if "output" in rule.on else ""
        print(f"  rule {rule.name}: {rule.action}{sides}{' (audit only)' if rule.mode == 'audit' else ''}")
    return 0


def _describe(key: "KeySettings", now: float) -> None:
    from adapter.api.auth.refusals import moment
    from adapter.api.auth.secret_ids import secret_ids
    from adapter.model.spending import DAY_SECONDS

    facts: list[str] = ["admin" if key.admin else key.role or ("caller with JWTs" if key.jwt else "caller")]
    if key.sees:
        facts.append(f"sees {', '.join(key.sees)}")
    if (end := key.expires_at) is not None:
        is_soon = key.has_expired(now + SOON_DAYS * DAY_SECONDS)
        words = "HAS EXPIRED," if key.has_expired(now) else "EXPIRES SOON," if is_soon else "expires"
        facts.append(f"{words} at {moment(end)}")
    print(f"  key {key.name}: {'; '.join(facts)}")
    ids = secret_ids(key.digests)
    for place, hashed in key.digests_by_place.items():
        print(f"    {place}: secret_id {ids[hashed]}")
