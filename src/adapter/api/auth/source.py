"""Where a credential came from, for the log and for the limit on guesses."""

import ipaddress
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Source:
    peer: str
    """The other end of the connection, which may be a proxy."""
    client: str
    """Whom the peer says it speaks for. It may be lying."""

    @classmethod
    def of(cls, peer: str, forwarded_for: str) -> "Source":
        # A proxy adds the last entry. The client can write those before it.
        return cls(_network(peer), _network(forwarded_for.rpartition(",")[2].strip()))


def _network(address: str) -> str:
    """An address, or for IPv6 its /64, of which a host can use any. Empty for what is no address."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return ""
    if isinstance(parsed, ipaddress.IPv4Address):
        return str(parsed)
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 64), strict=False))
