"""Where a request goes. No value of a turn can change the host, or the shape of the path or query."""

import contextlib
import re
from urllib.parse import quote, urljoin, urlsplit

from adapter.config.checks import check_url
from adapter.expressions.compiler import Compiler
from adapter.expressions.language import Expression, ExpressionError, Missing, Scope
from adapter.expressions.template import Parts, split, text_of
from adapter.model.errors import ConfigError

_WHOLE_HOST = re.compile(r"https?://[^/?]+[/?]")


class Address:
    def __init__(self, written: str, agent_url: str, compiler: Compiler, *, fixed: bool = False) -> None:
        """A `fixed` address is a route of the agent's own server, whatever a model has put in its values."""
        if fixed and not written.startswith(("/", "?")):
            raise ConfigError("start with / to follow the agent's `url`: files come only from its own route")
        self._fixed = fixed
        self._agent_url = agent_url
        self._given: Expression | None = None
        self._query = ""
        self._parts: Parts = split(written, compiler)
        match self._parts:
            case []:
                self._parts = [agent_url]
            case [Expression() as given] if given.variables == {"saved"}:
                self._given = given
            case [str(start), *_] if start[0] in "/?":
                base, _, self._query = agent_url.partition("?")
                self._parts[0] = (base.rstrip("/") if start[0] == "/" else base) + start
            case [str(start), *rest] if not rest or _WHOLE_HOST.match(start):
                try:
                    check_url("url", start)
                except ValueError as error:
                    raise ConfigError(f"{error}, or start with / to follow the agent's `url`") from None
            case _:
                raise ConfigError(
                    "start with / to follow the agent's `url`, or write the host out, "
                    "or give a whole URL from the engine as {{ saved.NAME }}"
                )

    def render(self, scope: Scope) -> str:
        if self._given:
            return self._from_engine(self._given, scope)
        url = ""
        for part in self._parts:
            if isinstance(part, str):
                url += part
                continue
            value = text_of(part.evaluate(scope))
            if "?" not in url and value in ("", ".", ".."):
                raise Missing(f"{part.source.strip()!r} is {value!r}, which cannot stand in a path")
            # Some servers decode a path before they resolve it.
            if self._fixed and ".." in value.replace("\\", "/").split("/"):
                raise ExpressionError(f"{part.source.strip()!r} is {value[:200]!r}, which leaves its folder")
            url += quote(value, safe="")
        return f"{url}{'&' if '?' in url else '?'}{self._query}" if self._query else url

    def _from_engine(self, given: Expression, scope: Scope) -> str:
        """A URL that the engine gave. It must be on the agent's server, as the agent's headers go to it."""
        named = text_of(given.evaluate(scope))
        if not named:
            raise Missing(f"{given.source.strip()!r} has no value yet")
        with contextlib.suppress(ValueError):
            url = urljoin(self._agent_url, named)
            if _origin(url) == _origin(self._agent_url):
                return url
        raise ExpressionError(f"the engine named {named!r}, which is not on the server of the agent's `url`")


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
