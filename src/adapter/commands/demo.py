"""`adapter demo`"""

import argparse

from adapter.commands import Commands, add_port


def register(commands: Commands) -> None:
    parser = commands.add_parser("demo", help="run the adapter in front of a scripted example agent")
    add_port(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import uvloop

    from adapter.demo.launch import launch
    from adapter.telemetry import logs

    logs.configure()
    uvloop.run(launch(args.port))
    return 0
