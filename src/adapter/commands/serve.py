"""`adapter serve`"""

import argparse

from adapter.commands import Commands, add_config, add_port, load_config


def register(commands: Commands) -> None:
    parser = commands.add_parser("serve", help="run the adapter")
    add_config(parser)
    parser.add_argument("--host", default="127.0.0.1", metavar="H", help="default 127.0.0.1")
    add_port(parser)
    parser.add_argument(
        "--workers", type=count, default=1, metavar="N", help="processes; default 1, more need PostgreSQL"
    )
    parser.set_defaults(run=run)


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def run(args: argparse.Namespace) -> int:
    import uvloop

    from adapter import server
    from adapter.listener import address_of, bind
    from adapter.telemetry import logs
    from adapter.workers import Workers

    config = load_config(args.config)
    logs.configure()
    with bind(args.host, args.port) as listener:
        if args.workers > 1:
            return Workers(args.workers, config, args.config, listener).run()

        def ready(running: server.Server) -> None:
            server.take_over_process(running, args.config)
            server.log.info("listening", url=address_of(listener), agents=list(config.agents))

        server.wait_for_store(config, listener)
        uvloop.run(server.serve(config, listener, ready))
    return 0
