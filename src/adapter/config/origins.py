"""A web origin, from how people write one to how a browser sends it."""

from urllib.parse import urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}


def origin(written: str) -> str:
    parts = urlsplit(written.strip().lower())
    more = parts.path.strip("/") or parts.query or parts.fragment or parts.username
    if not (parts.scheme and parts.hostname and parts.netloc.isascii()) or more or "*" in written:
        raise ValueError(
            f"`cors_origins`: {written!r} is not an origin such as https://app.example.com, "
            "in ASCII and with no path or wildcard"
        )
    usual = parts.port is not None and parts.port == _DEFAULT_PORTS.get(parts.scheme)
    return f"{parts.scheme}://{parts.netloc.rpartition(':')[0] if usual else parts.netloc}"
