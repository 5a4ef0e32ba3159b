"""The AG-UI servers of LangGraph, Agno and LlamaIndex, in one process."""

from tests.oracle.families.ag_ui import Conversation
from tests.oracle.family import AGENTS, Family
from tests.support.processes import Process, virtualenv

QUIET = {"AGNO_TELEMETRY": "false", "LANGSMITH_TRACING": "false"}


def server(port, folder, env, names):
    programs = virtualenv("oracle-ag-ui-servers", AGENTS / "ag_ui_servers/requirements.txt")
    command = [programs / "python", AGENTS / "ag_ui_servers/server.py", port]
    return Process(command, port, folder / "log", env=env | QUIET)


def address(url, name):
    """Agno keeps a thread's messages itself, and reads only the last of a request."""
    route = "agui/run" if name == "llamaindex" else "agui"
    return {"engine": "ag-ui", "url": f"{url}/{name}/{route}", "replay": name != "agno"}


AG_UI_SERVERS = Family("ag_ui_servers", server, address, Conversation)
