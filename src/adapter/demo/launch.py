"""Runs the example engine and the real adapter in one process, with HTTP between them."""

import tempfile
from pathlib import Path

from aiohttp import web

from adapter import server
from adapter.config.loader import parse
from adapter.config.settings import Config
from adapter.demo import engine
from adapter.engines.registry import settings_of
from adapter.listener import address_of, bind

WELCOME = """
responses-adapter is running at {url}, in front of a scripted order-support agent.
There is no model behind it, and what it stores is removed when you stop it (Ctrl-C).

With curl:

curl -N {url}/v1/responses -H 'Authorization: Bearer demo' \
-d '{{"model": "demo", "input": "Where is order 1001?", "stream": true}}'

With the SDK (pip install openai):

from openai import OpenAI
client = OpenAI(base_url="{url}/v1", api_key="demo")
first = client.responses.create(model="demo", input="Where is order 1001?")
second = client.responses.create(model="demo", input="When does it arrive?", previous_response_id=first.id)
print(first.output_text, second.output_text, sep="\\n")

In a browser: {url}/console, with the key demo-admin
"""


async def launch(port: int) -> None:
    with bind("127.0.0.1", port) as listener, tempfile.TemporaryDirectory() as folder:

        def ready(running: server.Server) -> None:
            server.take_over_process(running)
            print(WELCOME.format(url=address_of(listener)), flush=True)

        runner = web.AppRunner(engine.build(), handler_cancellation=True, access_log=None)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            await server.serve(_config(runner.addresses[0][1], Path(folder)), listener, ready)
        finally:
            await runner.cleanup()


def _config(engine_port: int, folder: Path) -> Config:
    agent = {
        "engine": "workflow",
        "url": f"http://127.0.0.1:{engine_port}/run",
        "delete_url": f"http://127.0.0.1:{engine_port}/delete",
        "show": ["reasoning", "tools", "files", "progress"],
        "client_tools": True,
        "vars": {"plan": "free"},
        "recognise_history": True,
    }
    keys = [{"name": "demo", "secret": "demo"}, {"name": "admin", "secret": "demo-admin", "admin": True}]
    return parse({"keys": keys, "agents": {"demo": agent}}, folder, settings_of)
