"""The OpenAPI document of the adapter's own routes."""

from adapter.api.openapi.document import Group, document

__all__ = ["Group", "document"]
