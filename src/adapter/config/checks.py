"""Checks of the settings that become part of an HTTP request."""

import re
from urllib.parse import urlsplit

HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")


def check_url(setting: str, url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        raise ValueError(f"`{setting}` must be an http:// or https:// URL with a host")
    if parts.username is not None:
        raise ValueError(f"`{setting}` must not hold credentials; put them in `headers`")


def check_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        check_header_name(name)
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"`headers.{name}` must be printable ASCII on one line")


def check_header_name(name: str) -> None:
    if not HEADER_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a header name")


def check_proxy(url: str) -> None:
    """The message never quotes the URL, which may hold a password."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        usable = usable and parts.path in ("", "/") and not (parts.query or parts.fragment)
    except ValueError:
        usable = False
    if not (usable and url.isascii() and url.isprintable() and " " not in url):
        raise ValueError(
            "`proxy` must be http://HOST:PORT or https://HOST:PORT, with any USER:PASSWORD@ percent-encoded"
        )
