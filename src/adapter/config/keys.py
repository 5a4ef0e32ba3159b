"""`[[keys]]`: who may call, and as whom."""

from typing import Any

from adapter.config.base import Name, Table


class KeySettings(Table, frozen=True, kw_only=True):
    name: Name
    secret: Name
    agents: tuple[str, ...] | None = None
    vars: dict[str, Any] = {}
    admin: bool = False
