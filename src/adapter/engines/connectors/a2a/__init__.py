"""The Agent2Agent protocol over JSON-RPC, versions 1.0 and 0.3."""
