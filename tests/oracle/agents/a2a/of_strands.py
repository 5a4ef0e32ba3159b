"""Strands' `A2AServer`."""

from shop import OPENAI, count_stock, get_order, refund, url_of
from strands import Agent, ToolContext, tool
from strands.hooks import BeforeToolCallEvent, HookProvider
from strands.models.openai import OpenAIModel
from strands.multiagent.a2a import A2AServer
from strands.vended_interventions.hitl import HumanInTheLoop
from strands.vended_tools.handoff_to_user import handoff_to_user


def agent(name="main", **options):
    model = OpenAIModel(client_args={**OPENAI, "max_retries": 0}, model_id=name)
    return Agent(model, name=name, description="Answers for a lamp shop", callback_handler=None, **options)


class Approvals(HookProvider):
    def register_hooks(self, registry, **_):
        registry.add_callback(BeforeToolCallEvent, self.ask)

    def ask(self, event):
        if event.interrupt("approval", reason=event.tool_use["input"]).lower() != "y":
            event.cancel_tool = "The customer refused."


@tool(name="refund", context=True)
def refund_if_true(order: str, tool_context: ToolContext) -> str:
    """Pay an order back."""
    return refund(order) if tool_context.interrupt("refund", reason=f"Refund order {order}?") else "kept"


@tool(context=True)
def ask_customer(question: str, tool_context: ToolContext) -> str:
    """Ask the customer."""
    return f"they said {tool_context.interrupt('question', reason=question)}"


@tool
def ask_billing(question: str) -> str:
    """Put a question to the billing agent."""
    return str(agent("billing")(question))


FACTORIES = {
    "strands_tools": lambda _: agent(tools=[tool(get_order)]),
    "strands_in_chunks": lambda _: agent(tools=[tool(get_order)]),
    "strands_hand_off": lambda _: agent(tools=[ask_billing]),
    "strands_approvals": lambda _: agent(tools=[tool(refund)], hooks=[Approvals()]),
    "strands_stock_approvals": lambda _: agent(tools=[tool(refund)], interventions=[HumanInTheLoop()]),
    "strands_tool_asks": lambda _: agent(tools=[refund_if_true]),
    "strands_question": lambda _: agent(tools=[ask_customer]),
    "strands_users_turn": lambda _: agent(tools=[handoff_to_user]),
    "strands_approved_tool_cancelled": lambda _: agent(tools=[tool(count_stock)], hooks=[Approvals()]),
}
APPS = {
    name: A2AServer(
        agent_factory=factory,
        http_url=url_of(name),
        serve_at_root=True,
        enable_a2a_compliant_streaming=name == "strands_in_chunks",
    ).to_starlette_app()
    for name, factory in FACTORIES.items()
}
