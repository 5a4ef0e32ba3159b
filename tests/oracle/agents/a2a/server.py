"""Every app of the modules that are named, each under its own path. Usage: python server.py PORT MODULE..."""

import contextlib
import importlib
import sys

import uvicorn
from shop import PORT
from starlette.applications import Starlette
from starlette.routing import Mount

APPS = {name: app for module in sys.argv[2:] for name, app in importlib.import_module(module).APPS.items()}


@contextlib.asynccontextmanager
async def lifespan(_):
    """Starlette does not start a mounted app, and ADK's add their routes when they start."""
    async with contextlib.AsyncExitStack() as started:
        for app in APPS.values():
            await started.enter_async_context(app.router.lifespan_context(app))
        yield


routes = [Mount(f"/{name}".rstrip("/"), app) for name, app in APPS.items()]
uvicorn.run(Starlette(routes=routes, lifespan=lifespan), host="127.0.0.1", port=PORT)
