"""Engine names to connectors. A module is imported only when a config names it."""

import pkgutil
from importlib.metadata import entry_points
from inspect import get_annotations
from typing import Any

from adapter.config.agent import AgentSettings
from adapter.engines.base import Engine
from adapter.model.errors import ConfigError

ENTRY_POINT_GROUP = "adapter.engines"

BUILT_IN = {
    "workflow": "adapter.engines.connectors.workflow:Workflow",
    "langgraph": "adapter.engines.connectors.langgraph.connector:LangGraph",
    "a2a": "adapter.engines.connectors.a2a.connector:A2A",
    "ag-ui": "adapter.engines.connectors.ag_ui.connector:AgUi",
    "adk": "adapter.engines.connectors.adk.connector:Adk",
    "chat-completions": "adapter.engines.connectors.chat_completions.connector:ChatCompletions",
    "responses": "adapter.engines.connectors.responses.connector:Responses",
    "agentcore": "adapter.engines.connectors.agentcore.connector:AgentCore",
    "vertex": "adapter.engines.connectors.adk.vertex:Vertex",
    "foundry": "adapter.engines.connectors.responses.foundry:Foundry",
    "mlflow": "adapter.engines.connectors.responses.mlflow:Mlflow",
    "mapped": "adapter.engines.mapped:Mapped",
    "dify": "adapter.engines.mapped:Preset",
    "dify-workflow": "adapter.engines.mapped:Preset",
    "n8n": "adapter.engines.mapped:Preset",
    "flowise": "adapter.engines.mapped:Preset",
    "langflow": "adapter.engines.mapped:Preset",
    "agno": "adapter.engines.connectors.agno.connector:Agno",
}


def connector(engine: str) -> type[Engine[Any]]:
    """The class for an engine's name. A name that could mean two things is refused."""
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if engine in BUILT_IN and engine in installed.names:
        raise ConfigError(
            f"the installed connector {installed[engine].value} has the name of the built-in engine "
            f"{engine!r}; give its entry point another name, or uninstall it"
        )
    if engine in BUILT_IN:
        built_in: type[Engine[Any]] = pkgutil.resolve_name(BUILT_IN[engine])
        return built_in
    if engine not in installed.names:
        known = ", ".join([*BUILT_IN, *sorted(installed.names)])
        raise ConfigError(f"there is no engine named {engine!r}; choose one of {known}")
    try:
        found = installed[engine].load()
    except (ImportError, AttributeError) as error:
        raise ConfigError(f"the connector for {engine!r} cannot be loaded: {error}") from error
    if not (isinstance(found, type) and issubclass(found, Engine)):
        raise ConfigError(f"the entry point {engine!r} is not a subclass of adapter.engines.Engine")
    if taken := _redeclared(found.Settings):
        message = f"the connector for {engine!r} declares `{min(taken)}`, which is a setting of the adapter's"
        raise ConfigError(f"{message}; give its own another name")
    return found


def _redeclared(kind: type[AgentSettings]) -> set[str]:
    """The adapter's settings that a connector's class declares again. `url` and `name` are for it to read."""
    own = {
        name for each in kind.__mro__ if not issubclass(AgentSettings, each) for name in get_annotations(each)
    }
    return own.intersection(AgentSettings.__struct_fields__) - {"url", "name"}


def is_built_in(engine: Engine[Any]) -> bool:
    return type(engine).__module__.startswith(f"{__package__}.")


def settings_of(engine: str) -> type[AgentSettings]:
    return connector(engine).Settings
