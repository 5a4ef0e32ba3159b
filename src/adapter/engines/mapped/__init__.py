"""Any HTTP engine by config alone. docs/mappings.md is the reference of the language."""

from adapter.engines.mapped.engine import Mapped, Preset

__all__ = ["Mapped", "Preset"]
