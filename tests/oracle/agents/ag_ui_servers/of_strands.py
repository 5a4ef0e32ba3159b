"""Agents and a swarm behind ag-ui-strands."""

import tempfile
from collections import defaultdict

from ag_ui_strands import StrandsAgent, StrandsAgentConfig, ToolBehavior, add_strands_fastapi_endpoint
from shop import API, get_order, refund
from strands import Agent, ToolContext, tool
from strands.models.openai import OpenAIModel
from strands.multiagent import Swarm
from strands.session import FileSessionManager


def agent(*tools, name="main"):
    model = OpenAIModel(client_args={"base_url": API, "api_key": "none", "max_retries": 0}, model_id=name)
    return Agent(model, name=name, tools=list(tools), callback_handler=None)


@tool(name="refund", context=True)
def refund_if_allowed(order: str, tool_context: ToolContext) -> str:
    """Pay an order back."""
    envelope = tool_context.interrupt("confirm_refund", reason={"order": order})
    return refund(order) if envelope.get("response") else "not allowed"


def swarm():
    return Swarm([agent(), agent(refund_if_allowed, name="billing")])


def in_files(run):
    return FileSessionManager(run.thread_id, tempfile.mkdtemp(dir="."))


def served(build, *, template=None, **config):
    def add(app):
        server = StrandsAgent(template or build(), "shop", config=StrandsAgentConfig(**config))
        add_strands_fastapi_endpoint(app, server, "/agui")
        agents, waiting = defaultdict(build), {}

        async def run(thread, said):
            answers = [
                {"interruptId": each.id, "response": {"response": said}} for each in waiting.get(thread, ())
            ]
            result = await agents[thread].invoke_async(
                [{"interruptResponse": each} for each in answers] or said
            )
            waiting[thread] = result.interrupts or ()
            if result.interrupts:
                return {"waiting": len(result.interrupts)}
            if isinstance(agents[thread], Swarm):
                result = result.results[result.node_history[-1].node_id].result
            return {"output": str(result).strip()}

        return run

    return add


AGENTS = {
    "strands_tools": served(lambda: agent(tool(get_order))),
    "strands_sessions": served(lambda: agent(tool(get_order)), session_manager_provider=in_files),
    "strands_interrupts": served(lambda: agent(refund_if_allowed)),
    # The server's own approvals exist only behind it.
    "strands_approvals": served(
        lambda: agent(refund_if_allowed),
        template=agent(tool(refund)),
        tool_behaviors={"refund": ToolBehavior(interrupt_on_call=True)},
    ),
    "strands_swarm": served(swarm, template=swarm),
}
