"""The settings of the way to a server, which agents and guard services share."""

from typing import Annotated

import msgspec

from adapter.config.auth import Auth, check_auth_header
from adapter.config.base import FilePath, Table
from adapter.config.checks import check_headers, check_proxy, check_url


class ConnectionSettings(Table, frozen=True, kw_only=True):
    url: str
    """If an agent lists `backends`, each has a connector of its own, which finds its server here."""
    headers: dict[str, str] = {}
    auth: Auth | None = None
    proxy: str | None = None
    ca_bundle: FilePath | None = None
    client_cert: FilePath | None = None
    client_key: FilePath | None = None
    connect_retries: Annotated[int, msgspec.Meta(ge=0, le=10)] = 0

    def __post_init__(self) -> None:
        check_url("url", self.url)
        check_headers(self.headers)
        if self.auth:
            check_auth_header(self.auth, self.headers)
        if self.proxy is not None:
            check_proxy(self.proxy)
        if self.client_key and not self.client_cert:
            raise ValueError("`client_key` needs `client_cert`")
