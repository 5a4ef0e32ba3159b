"""OpenAI's list object."""

from typing import Any


def page(items: list[dict[str, Any]], limit: int | None = None) -> dict[str, Any]:
    """`items` holds more than `limit` if there is another page."""
    data = items[:limit]
    return {
        "object": "list",
        "data": data,
        "first_id": data[0]["id"] if data else "",
        "last_id": data[-1]["id"] if data else "",
        "has_more": len(items) > len(data),
    }
