"""Agents and teams behind Agno's AG-UI interface."""

from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from agno.os.interfaces.agui import AGUI
from agno.run import RunContext
from agno.team import Team
from agno.tools import tool
from shop import API, get_order, refund


def llm(name="main"):
    return OpenAIChat(id=name, base_url=API, api_key="none")


def whoami(run_context: RunContext) -> str:
    """Tell who the user is."""
    return run_context.user_id


def remembering(kind=Agent, **options):
    history = {"add_history_to_context": True, "num_history_runs": 99}
    return kind(model=llm(), db=InMemoryDb(), telemetry=False, **history, **options)


def team(**options):
    return remembering(
        Team, members=[Agent(id="researcher", model=llm("researcher"), telemetry=False)], **options
    )


def served(build):
    def add(app):
        entity, last = build(), {}
        app.include_router(AGUI(**{type(entity).__name__.lower(): entity}).get_router())

        async def run(thread, said):
            if isinstance(said, str):
                result = await entity.arun(said, session_id=thread)
            else:
                for each in last[thread].active_requirements:
                    each.confirm() if said else each.reject()
                result = await entity.acontinue_run(last[thread], session_id=thread)
            last[thread] = result
            return (
                {"waiting": len(result.active_requirements)}
                if result.is_paused
                else {"output": result.content}
            )

        return run

    return add


def in_agent_os(app):
    """With the server's own API beside the interface."""
    agent = remembering(id="shop")
    app.mount("", AgentOS(agents=[agent], interfaces=[AGUI(agent=agent)], telemetry=False).get_app())


AGENTS = {
    "agno_os": in_agent_os,
    "agno": served(lambda: remembering(tools=[get_order, whoami])),
    "agno_without_db": served(lambda: Agent(model=llm(), telemetry=False)),
    "agno_approvals": served(lambda: remembering(tools=[tool(requires_confirmation=True)(refund)])),
    "agno_team": served(team),
    "agno_routing_team": served(lambda: team(respond_directly=True)),
}
