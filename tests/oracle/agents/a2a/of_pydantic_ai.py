"""Pydantic AI on FastA2A."""

from fasta2a.pydantic_ai import agent_to_a2a
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, RunContext, Tool
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from shop import OPENAI, get_order, refund, url_of

llm = OpenAIChatModel("main", provider=OpenAIProvider(**OPENAI))
billing = Agent(OpenAIChatModel("billing", provider=OpenAIProvider(**OPENAI)))


class Ticket(BaseModel):
    category: str
    priority: int


async def ask_billing(context: RunContext, question: str) -> str:
    """Put a question to the billing agent."""
    return (await billing.run(question, usage=context.usage)).output


AGENTS = {
    "pydantic_tools": Agent(llm, tools=[get_order]),
    "pydantic_hand_off": Agent(llm, tools=[ask_billing]),
    "pydantic_structured": Agent(llm, output_type=Ticket),
    "pydantic_deferred": Agent(
        llm, tools=[Tool(refund, requires_approval=True)], output_type=[str, DeferredToolRequests]
    ),
}
APPS = {name: agent_to_a2a(agent, url=url_of(name)) for name, agent in AGENTS.items()}
