"""GET /metrics, for admin keys."""

from adapter.api.call import Call
from adapter.model.errors import ApiError


async def scrape(call: Call) -> None:
    metrics = call.services.metrics
    if not (call.grant.admin and metrics):
        raise ApiError(403, "admin_required", "The metrics need a key with `admin = true`.")
    if call.services.worker is not None:
        message = (
            "With --workers each process counts for itself. Set `metrics.port`, and scrape each one's port."
        )
        raise ApiError(404, "unknown_route", message)
    body = metrics.text()
    await call.start(metrics.content_type, length=len(body))
    await call.write(body)
