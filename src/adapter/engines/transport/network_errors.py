"""What the transport's errors mean, and how they are worded."""

import re

import aiohttp
import httpx

NETWORK_ERRORS = (httpx.HTTPError, httpx.InvalidURL, aiohttp.ClientError, aiohttp.http.HttpProcessingError)
_TLS_OBJECT = re.compile(r" ssl:(?:<[^>]*>|\w+)(?= \[)")
_SERVER_IS_DOWN = (502, 503, 504)


def never_connected(error: Exception) -> bool:
    """Whether no request left. The transport also raises `ConnectError` for a hang-up after one has."""
    cause = error.__cause__
    if isinstance(cause, aiohttp.ClientHttpProxyError):
        return True
    if not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        return False
    if isinstance(cause, aiohttp.ClientError):
        return isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
    return True


def is_proxys_fault(error: Exception) -> bool:
    """Whether the proxy is down or refuses the adapter, which says nothing of the server behind it."""
    cause = error.__cause__
    if isinstance(cause, aiohttp.ClientHttpProxyError):
        return cause.status not in _SERVER_IS_DOWN
    return isinstance(cause, aiohttp.ClientProxyConnectionError)


def described(error: Exception) -> str:
    cause = error.__cause__
    if isinstance(cause, aiohttp.ClientHttpProxyError):
        return f"the proxy answered CONNECT with HTTP {cause.status}"
    kind = "the proxy is down" if is_proxys_fault(error) else type(error).__name__
    return f"{kind}: {_TLS_OBJECT.sub('', str(error))}"
