"""The Agent2Agent protocol over JSON-RPC, versions 1.0 and 0.3."""

from adapter.engines.connectors.a2a.connector import A2A

__all__ = ["A2A"]
