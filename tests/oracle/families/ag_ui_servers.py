"""The frameworks' own AG-UI servers. All but Agent Framework's share one process."""

from tests.oracle.families.ag_ui import Conversation
from tests.oracle.family import AGENTS, Family
from tests.support.processes import Process, virtualenv

FOLDER = AGENTS / "ag_ui_servers"
QUIET = {
    "AGNO_TELEMETRY": "false",
    "LANGSMITH_TRACING": "false",
    "GOOGLE_API_KEY": "none",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def family(name, requirements, *frameworks):
    def server(port, folder, env, names):
        programs = virtualenv(f"oracle-{name}", FOLDER / requirements)
        command = [programs / "python", FOLDER / "server.py", port, *(f"of_{each}" for each in frameworks)]
        return Process(command, port, folder / "log", cwd=folder, env=env | QUIET, start_seconds=240)

    return Family(name, server, address, Conversation)


def address(url, name):
    route = "agui/run" if name == "llamaindex" else "agui"
    return {"engine": "ag-ui", "url": f"{url}/{name}/{route}"}


AG_UI_SERVERS = family(
    "ag-ui-servers", "requirements.txt", "langgraph", "agno", "llamaindex", "adk", "strands", "ag2"
)
AGENT_FRAMEWORK = family("ag-ui-agent-framework", "requirements-agent-framework.txt", "agent_framework")
