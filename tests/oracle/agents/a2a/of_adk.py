"""ADK's `to_a2a`."""

from google.adk import Context, Event, Workflow
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent, LoopAgent, SequentialAgent
from google.adk.events import RequestInput
from google.adk.models import Gemini
from google.adk.tools import FunctionTool, ToolContext, exit_loop
from shop import MODEL_URL, PORT, check_stock, count_stock, get_order, refund
from starlette.authentication import AuthCredentials, AuthenticationBackend, SimpleUser
from starlette.middleware.authentication import AuthenticationMiddleware


def agent(name="main", **options):
    return LlmAgent(name=name, model=Gemini(model=f"gemini-2.5-{name}", base_url=MODEL_URL), **options)


def tracking_link(order: str, tool_context: ToolContext) -> str:
    """Give the customer the tracking link."""
    tool_context.actions.skip_summarization = True
    return f"https://example.com/track/{order}"


def ask():
    yield RequestInput(message="Shall I refund order 7?")


def decide(node_input):
    yield Event(message=refund("7") if node_input else "Nothing was refunded.")


def count_visit(ctx: Context, node_input: str):
    ctx.state["visits"] = ctx.state.get("visits", 0) + 1
    return f"Visit {ctx.state['visits']}. {node_input}"


class OneAccount(AuthenticationBackend):
    async def authenticate(self, connection):
        return AuthCredentials(), SimpleUser("the-adapter")


AGENTS = {
    "adk_tools": agent(tools=[get_order]),
    "adk_hand_off": agent("triage", sub_agents=[agent("billing")]),
    "adk_approvals": agent(tools=[FunctionTool(refund, require_confirmation=True)]),
    "adk_tool_answers": agent(tools=[tracking_link]),
    "adk_tool_raises": agent(tools=[check_stock]),
    "adk_tool_cancelled": agent(tools=[count_stock]),
    "adk_approved_tool_cancelled": agent(tools=[FunctionTool(count_stock, require_confirmation=True)]),
    "adk_loop": LoopAgent(name="loop", sub_agents=[agent(tools=[exit_loop])]),
    "adk_pipeline": SequentialAgent(name="pipeline", sub_agents=[agent("researcher"), agent()]),
    "adk_workflow_tools": Workflow(name="shop", edges=[("START", agent(tools=[get_order]))]),
    "adk_workflow_approvals": Workflow(
        name="shop", edges=[("START", agent(tools=[FunctionTool(refund, require_confirmation=True)]))]
    ),
    "adk_workflow_state": Workflow(name="shop", edges=[("START", count_visit, agent())]),
    "adk_asking_workflow": Workflow(name="shop", edges=[("START", ask, decide)]),
    "adk_signed_in": agent(),
}
APPS = {name: to_a2a(each, host="127.0.0.1", port=PORT) for name, each in AGENTS.items()}
APPS["adk_signed_in"].add_middleware(AuthenticationMiddleware, backend=OneAccount())
