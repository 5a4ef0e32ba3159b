"""`[metrics]` and `[traces]`."""

from typing import Annotated

import msgspec

from adapter.config.base import Name, Table
from adapter.config.checks import check_headers, check_url


class MetricsSettings(Table, frozen=True, kw_only=True):
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)]
    host: Name = "127.0.0.1"


class TraceSettings(Table, frozen=True, kw_only=True):
    url: str
    headers: dict[str, str] = {}
    service_name: Name | None = None
    """Without one, OpenTelemetry's own environment variables can name the service."""
    sample: Annotated[float, msgspec.Meta(ge=0, le=1)] = 1

    def __post_init__(self) -> None:
        check_url("url", self.url)
        check_headers(self.headers)
