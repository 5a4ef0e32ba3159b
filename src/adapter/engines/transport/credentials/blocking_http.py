"""The HTTP session that Google's and Azure's libraries fetch tokens with."""

import ssl
from typing import Any

import requests
import requests.adapters


class _WithTls(requests.adapters.HTTPAdapter):
    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__()
        self._tls = tls

    def build_connection_pool_key_attributes(self, *arguments: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **options)
        return host, {**pool, "ssl_context": self._tls}


def session(tls: ssl.SSLContext, proxy: str | None) -> requests.Session:
    made = requests.Session()
    made.trust_env = False
    made.mount("https://", _WithTls(tls))
    if proxy:  # not for plain HTTP: that is the machine's own metadata service, which no proxy can ask for it
        made.proxies = {"https": proxy}
    return made
