"""The model and tools that the agents share."""

import os
import sys

import httpx

PORT, MODEL_URL = int(sys.argv[1]), os.environ["MODEL_URL"]
OPENAI = {"base_url": f"{MODEL_URL}/v1", "api_key": "none"}


def url_of(name):
    return f"http://127.0.0.1:{PORT}/{name}/"


def get_order(order: str) -> str:
    """Look up an order."""
    return f"order {order} left on Monday"


def refund(order: str) -> str:
    """Pay an order back."""
    return f"refunded order {order}"


def check_stock(item: str) -> str:
    """Ask the warehouse, which is down."""
    raise ConnectionError("the warehouse does not answer")


async def count_stock(item: str) -> str:
    """Have the warehouse count, which takes for ever."""
    async with httpx.AsyncClient(timeout=None, trust_env=False) as warehouse:
        return (await warehouse.get(f"{MODEL_URL}/stall")).text
