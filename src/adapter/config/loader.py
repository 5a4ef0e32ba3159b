"""Reads a config file. It starts nothing."""

import re
import tomllib
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from adapter.config.agent import BACKEND_URLS, AgentSettings, BackendSettings, BackendTable
from adapter.config.environment import expand, typed
from adapter.config.settings import SQLITE_PREFIX, Config
from adapter.model.errors import ConfigError

T = TypeVar("T")
SettingsOf = Callable[[str], type[AgentSettings]]

_AGENT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:@-]{0,127}")


def load(path: Path, settings_of: SettingsOf) -> Config:
    """Reads and checks a config. `settings_of` gives the settings class of an engine by its name."""
    try:
        return parse(read_toml(path), path.absolute().parent, settings_of)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError("is not UTF-8; save it as UTF-8") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"is not valid TOML: {error}") from None


def parse(tables: dict[str, Any], folder: Path, settings_of: SettingsOf) -> Config:
    config = convert(expand(tables), Config, folder)
    agents = {name: _agent(name, table, folder, settings_of) for name, table in config.agents.items()}
    store = msgspec.structs.replace(config.store, url=_store_url(config.store.url, folder))
    config = msgspec.structs.replace(config, agents=agents, store=store)
    _check_names(config)
    return config


def convert(table: Any, kind: type[T], folder: Path, where: str = "") -> T:
    """Decodes one table into its struct. `where` is the table's own place, for the message."""

    def decode_path(wanted: type, value: Any) -> Path:
        if wanted is Path and isinstance(value, str):
            return folder / value
        raise TypeError("Expected a path as a string")

    table, sources = typed(table, kind, where)
    try:
        return msgspec.convert(table, kind, dec_hook=decode_path)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$")
        place = (where + place.removesuffix("`")).lstrip(".")
        cause = cause.replace("Object contains unknown field", "unknown setting")
        cause = cause.replace("Object missing required field", "missing setting")
        if place in sources:
            cause += f" (from {sources[place]})"
        raise ConfigError(f"{place}: {cause}" if place else cause) from None


def _agent(name: str, table: Any, folder: Path, settings_of: SettingsOf) -> AgentSettings:
    where = f"agents.{name}"
    if not _AGENT_NAME.fullmatch(name):
        raise ConfigError(f"{where}: an agent's name stands in URLs; use letters, digits and . _ : @ -")
    if not isinstance(table, dict) or not isinstance(table.get("engine"), str):
        raise ConfigError(f'{where}: needs an `engine`, such as engine = "workflow"')
    try:
        kind = settings_of(str(table["engine"]))
    except ConfigError as error:
        raise ConfigError(f"{where}.engine: {error}") from None
    table = {"name": name, **table}
    if "backends" in table:
        return _with_backends(table, kind, folder, where)
    return convert(table, kind, folder, where)


def _with_backends(
    table: dict[str, Any], kind: type[AgentSettings], folder: Path, where: str
) -> AgentSettings:
    """The first backend's settings, with the list of all. The engine's class checks each on its own."""
    for setting in BACKEND_URLS:
        if setting in table:
            raise ConfigError(f"{where}: has both `{setting}` and `backends`; give each backend its own")
    shared = dict(table)
    written = convert(shared.pop("backends"), tuple[BackendTable, ...], folder, f"{where}.backends")
    if not any(each.weight for each in written):
        raise ConfigError(f"{where}.backends: needs a backend with a `weight` above 0, to take new threads")
    urls = [each.url.rstrip("/") for each in written]
    backends = []
    for index, each in enumerate(written):
        place = f"{where}.backends[{index}]"
        if (first := urls.index(urls[index])) < index:
            raise ConfigError(
                f"{place}.url: backends[{first}] has the same, and a backend is known by its url"
            )
        for setting in each.urls.keys() - kind.__struct_fields__:
            raise ConfigError(f"{place}.{setting}: the engine {table['engine']!r} has no such setting")
        agent = convert(shared | each.urls, kind, folder, where)
        backends.append(BackendSettings(**msgspec.structs.asdict(each), agent=agent))
    return msgspec.structs.replace(backends[0].agent, backends=tuple(backends))


def _store_url(url: str, folder: Path) -> str:
    if url.startswith(("postgresql://", "postgres://")):
        return url
    path = url.removeprefix(SQLITE_PREFIX)
    if path in (url, "", ":memory:"):
        raise ConfigError("store.url: must be sqlite:///FILE or postgresql://USER@HOST/DATABASE")
    # The same config must find the same conversations from whichever folder it is started.
    return SQLITE_PREFIX + str(folder / path)


def _check_names(config: Config) -> None:
    if not config.keys:
        raise ConfigError("keys: add at least one [[keys]] table, or nobody can call")
    if not config.agents:
        raise ConfigError("agents: add at least one [agents.NAME] table")
    _check_unique("keys", [key.name for key in config.keys])
    _check_unique("rules", [rule.name for rule in config.rules])
    keys = {key.name for key in config.keys}
    for index, key in enumerate(config.keys):
        _check_known(f"keys[{index}].agents", "agent", key.agents, config.agents)
        _check_known(f"keys[{index}].sees", "key", key.sees, keys)
    for index, rule in enumerate(config.rules):
        _check_known(f"rules[{index}].agents", "agent", rule.agents, config.agents)
        _check_known(f"rules[{index}].keys", "key", rule.keys, keys)


def _check_unique(table: str, names: list[str]) -> None:
    seen = set()
    for index, name in enumerate(names):
        if name in seen:
            raise ConfigError(f"{table}[{index}].name: two {table} are named {name!r}")
        seen.add(name)


def _check_known(where: str, kind: str, names: tuple[str, ...] | None, known: Container[str]) -> None:
    for name in names or ():
        if name not in known:
            raise ConfigError(f"{where}: there is no {kind} named {name!r}")
