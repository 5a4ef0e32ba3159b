"""Engine names to connectors. A module is imported only when a config names it."""

import pkgutil
from importlib.metadata import entry_points
from typing import Any

from adapter.config.agent import AgentSettings
from adapter.engines.base import Engine
from adapter.model.errors import ConfigError

ENTRY_POINT_GROUP = "adapter.engines"

BUILT_IN = {
    "workflow": "adapter.engines.connectors.workflow:Workflow",
    "langgraph": "adapter.engines.connectors.langgraph:LangGraph",
    "a2a": "adapter.engines.connectors.a2a:A2A",
    "ag-ui": "adapter.engines.connectors.ag_ui:AgUi",
    "adk": "adapter.engines.connectors.adk:Adk",
    "chat-completions": "adapter.engines.connectors.chat_completions:ChatCompletions",
    "responses": "adapter.engines.connectors.responses:Responses",
    "agentcore": "adapter.engines.connectors.agentcore:AgentCore",
    "vertex": "adapter.engines.connectors.adk.vertex:Vertex",
    "foundry": "adapter.engines.connectors.responses.foundry:Foundry",
    "mlflow": "adapter.engines.connectors.responses.mlflow:Mlflow",
    "mapped": "adapter.engines.mapped:Mapped",
    "dify": "adapter.engines.mapped:Preset",
    "dify-workflow": "adapter.engines.mapped:Preset",
    "n8n": "adapter.engines.mapped:Preset",
    "flowise": "adapter.engines.mapped:Preset",
    "langflow": "adapter.engines.mapped:Preset",
    "agno": "adapter.engines.connectors.agno:Agno",
}
# Engines that came after the first release, so an installed connector may already have the name.
_LATER_ENGINES = frozenset({"agentcore", "vertex", "foundry", "mlflow", "agno"})


def connector(engine: str) -> type[Engine[Any]]:
    is_taken = engine in _LATER_ENGINES and entry_points(group=ENTRY_POINT_GROUP, name=engine)
    if engine in BUILT_IN and not is_taken:
        found = pkgutil.resolve_name(BUILT_IN[engine])
    else:
        installed = entry_points(group=ENTRY_POINT_GROUP)
        if engine not in installed.names:
            known = ", ".join([*BUILT_IN, *sorted(installed.names)])
            raise ConfigError(f"there is no engine named {engine!r}; choose one of {known}")
        try:
            found = installed[engine].load()
        except (ImportError, AttributeError) as error:
            raise ConfigError(f"the connector for {engine!r} cannot be loaded: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Engine)):
        raise ConfigError(f"the entry point {engine!r} is not a subclass of adapter.engines.Engine")
    return found


def is_built_in(engine: Engine[Any]) -> bool:
    return type(engine).__module__.startswith(f"{__package__}.")


def settings_of(engine: str) -> type[AgentSettings]:
    return connector(engine).Settings
