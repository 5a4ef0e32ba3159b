"""The operators' pages, at /console."""

from adapter.console.revocation import end_revoked_sign_ins
from adapter.console.routes import all_routes

__all__ = ["all_routes", "end_revoked_sign_ins"]
