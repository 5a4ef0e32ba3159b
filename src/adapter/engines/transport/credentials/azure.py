"""Microsoft Entra's tokens, by azure-identity."""

import functools
import logging
import os
import ssl
import time
from typing import Any

from azure.core.pipeline.transport import RequestsTransport
from azure.identity import ClientSecretCredential, DefaultAzureCredential

from adapter.config.auth import AzureAuth
from adapter.engines.secrets import SentSecrets
from adapter.engines.transport.credentials.blocking_http import session
from adapter.engines.transport.credentials.source import FETCH_SECONDS, BearerSource, Credential, bearer

# Their warnings quote the issuer's replies. The authorizer logs a failure, with the secrets hidden.
for _library in ("azure.identity", "msal"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)


class AzureSource(BearerSource):
    def __init__(self, auth: AzureAuth, tls: ssl.SSLContext, proxy: str | None, secrets: SentSecrets) -> None:
        super().__init__(auth.header)
        self._auth = auth
        self._session = functools.partial(session, tls, proxy)
        secrets.add_lasting([auth.client_secret or os.environ.get("AZURE_CLIENT_SECRET", "")])

    async def fetch(self) -> Credential[str]:
        return await self._off_loop(self._ask)

    def _ask(self) -> Credential[str]:
        """Asks for a token, as a new identity each time: a kept one would give a refused token again."""
        with self._session() as http:
            transport = RequestsTransport(
                session=http,
                session_owner=False,
                connection_timeout=FETCH_SECONDS,
                read_timeout=FETCH_SECONDS,
            )
            token = self._identity(transport).get_token(self._auth.scope)
        return bearer(token.token, token.expires_on - time.time())

    def _identity(self, transport: RequestsTransport) -> ClientSecretCredential | DefaultAzureCredential:
        auth = self._auth
        options: dict[str, Any] = {"transport": transport, "retry_total": 1}
        if auth.authority:  # the public cloud would otherwise be asked whether it knows this one
            options |= {"authority": auth.authority, "disable_instance_discovery": True}
        if auth.tenant_id and auth.client_id and auth.client_secret:
            return ClientSecretCredential(auth.tenant_id, auth.client_id, auth.client_secret, **options)
        if auth.client_id:
            options["managed_identity_client_id"] = auth.client_id
        return DefaultAzureCredential(**options)
