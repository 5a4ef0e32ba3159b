"""The operators' pages, at /console."""

from adapter.console.routes import handlers

__all__ = ["handlers"]
