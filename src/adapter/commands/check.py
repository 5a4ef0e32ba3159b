"""`adapter check`"""

import argparse

from adapter.commands import Commands, add_config, load_config


def register(commands: Commands) -> None:
    parser = commands.add_parser("check", help="check a config without starting anything")
    add_config(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from adapter.app import build_site

    site = build_site(load_config(args.config))
    print(f"{args.config} is fine.")
    for name, agent in site.agents.items():
        keys = ", ".join(key for key, grant in site.keyring.by_name.items() if name in grant.agents)
        print(f"  agent {name}: {agent.settings.engine}, for the keys: {keys or 'none'}")
    return 0
