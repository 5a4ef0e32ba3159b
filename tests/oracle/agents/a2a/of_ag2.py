"""AG2's `A2AServer`."""

from ag2 import Agent, Context
from ag2.a2a import A2AServer
from ag2.config import OpenAIConfig
from shop import OPENAI, get_order, url_of


def agent(name="main", *, streaming=True, **options):
    return Agent(name, config=OpenAIConfig(name, streaming=streaming, max_retries=0, **OPENAI), **options)


def add_to_cart(item: str, context: Context) -> str:
    """Put an item into the cart."""
    context.variables["cart"] = [*context.variables.get("cart", []), item]
    return f"the cart holds {' and '.join(context.variables['cart'])}"


AGENTS = {
    "ag2_tools": agent(tools=[get_order]),
    "ag2_unstreamed": agent(tools=[get_order], streaming=False),
    "ag2_hand_off": agent(tools=[agent("billing").as_tool(name="ask_billing", description="Ask billing.")]),
    "ag2_variables": agent(tools=[add_to_cart]),
}
APPS = {name: A2AServer(each).build_jsonrpc(url=url_of(name)) for name, each in AGENTS.items()}
