"""Agno's A2A interface. It is served at the root, since its card names paths from there."""

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from agno.run import RunContext
from agno.team import Team
from agno.tools import tool
from shop import OPENAI, get_order, refund


def made(kind, its_id, model="main", **options):
    llm = OpenAIChat(id=model, max_retries=0, **OPENAI)
    memory = {"db": InMemoryDb(), "add_history_to_context": True}
    return kind(id=its_id, name=its_id, model=llm, telemetry=False, **memory, **options)


def who_asks(run_context: RunContext) -> str:
    """Name the customer."""
    return f"an id of {len(run_context.user_id or '')} characters"


agents = [
    made(Agent, "agno_tools", tools=[get_order]),
    made(Agent, "agno_user", tools=[who_asks]),
    made(Agent, "agno_confirms", tools=[tool(requires_confirmation=True)(refund)]),
]
team = made(Team, "agno_team", members=[made(Agent, "billing", "billing")])
APPS = {"": AgentOS(agents=agents, teams=[team], a2a_interface=True, telemetry=False).get_app()}
