"""An a2a-sdk app, for an executor that comes without one."""

from a2a import types
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from shop import url_of
from starlette.applications import Starlette


def app_of(name, executor):
    card = types.AgentCard(
        name=name,
        description="Answers for a lamp shop",
        version="1",
        capabilities=types.AgentCapabilities(streaming="polled" not in name),
        supported_interfaces=[
            types.AgentInterface(url=url_of(name), protocol_binding="JSONRPC", protocol_version="1.0")
        ],
    )
    handler = DefaultRequestHandler(executor, InMemoryTaskStore(), card)
    return Starlette(routes=create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/"))
