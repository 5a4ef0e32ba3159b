"""Where an agent is invoked, and where its sessions are stopped."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote, urlsplit

from adapter.model.errors import ConfigError

_ARN = re.compile(r"arn:[\w-]+:bedrock-agentcore:[\w-]+:\d+:runtime/[\w-]+")


@dataclass(frozen=True, slots=True)
class Address:
    invoke: str
    stop: str | None
    """Only the service has this call. The agent's own server does not."""


def address_of(url: str) -> Address:
    """Reads a runtime's URL, with or without `/invocations` and an escaped ARN. The query is kept."""
    parts = urlsplit(url)

    def at(path: str) -> str:
        return parts._replace(path=path).geturl()

    base, in_service, runtime = parts.path.rstrip("/").removesuffix("/invocations").partition("/runtimes/")
    if not in_service:
        if (parts.hostname or "").startswith("bedrock-agentcore."):
            raise ConfigError("url: must name the runtime, as in https://HOST/runtimes/ARN?qualifier=DEFAULT")
        return Address(at(f"{base}/invocations"), None)
    if not _ARN.fullmatch(arn := unquote(runtime)):
        raise ConfigError(
            "url: after /runtimes/ comes arn:aws:bedrock-agentcore:REGION:ACCOUNT:runtime/ID. "
            "An endpoint's name goes in the query, as ?qualifier=NAME"
        )
    base += f"/runtimes/{quote(arn, safe='')}"
    return Address(at(f"{base}/invocations"), at(f"{base}/stopruntimesession"))
