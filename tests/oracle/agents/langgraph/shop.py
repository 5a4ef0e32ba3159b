"""The models and tools that the graphs share."""

import os

import httpx
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

MODEL_URL = os.environ["MODEL_URL"]
warehouse = httpx.AsyncClient(base_url=MODEL_URL, timeout=None, trust_env=False)


def llm(name="main", **options):
    return ChatOpenAI(
        model=name, base_url=f"{MODEL_URL}/v1", api_key="none", stream_usage=True, max_retries=0, **options
    )


class Ticket(BaseModel):
    """A support ticket."""

    category: str
    priority: int


@tool
def get_order(order: str) -> str:
    """Look up an order."""
    return f"order {order} left on Monday"


@tool
def refund(order: str) -> str:
    """Pay an order back."""
    return f"refunded order {order}"


@tool(return_direct=True)
def tracking_link(order: str) -> str:
    """Give the customer the tracking link."""
    return f"Track it at https://example.com/track/{order}"


@tool
def check_stock(item: str) -> str:
    """Ask the warehouse, which is down."""
    raise ConnectionError("the warehouse does not answer")


@tool
async def count_stock(item: str) -> str:
    """Have the warehouse count, which takes for ever."""
    return (await warehouse.get("/stall")).text


@tool
def search_policies(query: str) -> str:
    """Search the shop's policies."""
    return "Policy 4: returns within 30 days."
