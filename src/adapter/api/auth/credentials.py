"""Which header holds a request's key."""

from collections.abc import Mapping

# Azure's and Anthropic's clients send it in these.
KEY_HEADERS = ("api-key", "x-api-key")
# What older AzureOpenAI clients put in `Authorization` when the key is elsewhere.
_PLACEHOLDER = "<missing API key>"


def credential_in(headers: Mapping[str, str]) -> str:
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and bearer.strip() not in ("", _PLACEHOLDER):
        return bearer.strip()
    return next(filter(None, map(headers.get, KEY_HEADERS)), "")


def without_key(headers: Mapping[str, str]) -> Mapping[str, str]:
    """The headers for rules and engines. One of those names with another value is the caller's to pass on."""
    if headers.keys().isdisjoint(KEY_HEADERS):
        return headers
    key = credential_in(headers)
    return {name: value for name, value in headers.items() if name not in KEY_HEADERS or value != key}
