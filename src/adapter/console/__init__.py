"""The operators' pages, at /console."""

from adapter.console.revocation import end_revoked_sign_ins
from adapter.console.routes import handlers

__all__ = ["end_revoked_sign_ins", "handlers"]
