"""The tools that every framework's agents have."""

import os

from pydantic import BaseModel

MODEL_URL = os.environ["MODEL_URL"]
API = f"{MODEL_URL}/v1"


class Ticket(BaseModel):
    category: str
    priority: int


def get_order(order: str) -> str:
    """Look up an order."""
    return f"order {order} left on Monday"


def refund(order: str) -> str:
    """Pay an order back."""
    return f"refunded order {order}"


def check_stock(item: str) -> str:
    """Ask the warehouse, which is down."""
    raise ConnectionError("the warehouse does not answer")
