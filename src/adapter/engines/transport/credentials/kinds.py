"""From an agent's `auth` table to its source."""

import contextlib
import ssl
from collections.abc import Callable, Iterable, Iterator
from typing import Any, assert_never

import httpx

from adapter.config.auth import Auth, AwsAuth, AzureAuth, FileAuth, GoogleAuth, OAuth2Auth
from adapter.engines.secrets import SentSecrets
from adapter.engines.transport.credentials.file import FileSource
from adapter.engines.transport.credentials.oauth2 import OAuth2Source
from adapter.engines.transport.credentials.source import Source
from adapter.model.errors import ConfigError


def source_for(
    auth: Auth,
    *,
    hosts: Iterable[str],
    proxy: str | None,
    tls: Callable[[], ssl.SSLContext],
    transport: Callable[[], httpx.AsyncBaseTransport],
    secrets: SentSecrets,
) -> Source[Any]:
    """The source for `auth`. `hosts` are the engine's. `tls` and `transport` are for calls to the issuer."""
    match auth:
        case OAuth2Auth():
            return OAuth2Source(auth, transport(), secrets)
        case FileAuth():
            return FileSource(auth)
        case AwsAuth():
            with _extra("aws"):
                from adapter.engines.transport.credentials.aws import AwsSource
            return AwsSource(auth, hosts, proxy)
        case GoogleAuth():
            with _extra("google"):
                from adapter.engines.transport.credentials.google import GoogleSource
            return GoogleSource(auth, tls(), proxy)
        case AzureAuth():
            with _extra("azure"):
                from adapter.engines.transport.credentials.azure import AzureSource
            return AzureSource(auth, tls(), proxy, secrets)
        case _:
            assert_never(auth)


@contextlib.contextmanager
def _extra(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise ConfigError(
            f"auth: needs the extra `{name}`: pip install 'responses-adapter[{name}]'"
        ) from None
