"""Agents behind their frameworks' own AG-UI servers. Usage: python server.py PORT MODULE...

Each module's `AGENTS` maps a name to a function that adds the agent's routes to an app, and returns a
function that calls the agent itself: (thread, a prompt or a decision) -> {"output": ...} or {"waiting": N}.
"""

import functools
import importlib
import sys

import uvicorn
from fastapi import FastAPI

AGENTS = {
    name: add for module in sys.argv[2:] for name, add in importlib.import_module(module).AGENTS.items()
}
RUNNING = {}
app = FastAPI()


def running(name):
    if name not in RUNNING:
        own = FastAPI()
        RUNNING[name] = own, AGENTS[name](own)
    return RUNNING[name]


@app.post("/{name}/run")
async def run(name: str, body: dict):
    """AG-UI always streams, so this is the engine's own answer."""
    return await running(name)[1](body["thread"], body.get("prompt", body.get("approve")))


@app.post("/{name}/restart")
def restart(name: str):
    """The agent and its server are built anew, with none of their sessions."""
    RUNNING.pop(name, None)


async def serve(name, *request):
    await running(name)[0](*request)


for each in AGENTS:
    app.mount(f"/{each}", functools.partial(serve, each))
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))
