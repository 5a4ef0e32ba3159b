"""GET /metrics, for the keys that `Grant.check` lets scrape."""

from adapter.api.call import Call
from adapter.model.errors import ApiError


async def scrape(call: Call) -> None:
    metrics = call.services.metrics
    assert metrics  # they exist from the moment that a key could read them
    if call.services.worker is not None:
        message = (
            "With --workers each process counts for itself. Set `metrics.port`, and scrape each one's port."
        )
        raise ApiError(404, "unknown_route", message)
    body = await metrics.text()
    await call.start(metrics.content_type, length=len(body))
    await call.write(body)
