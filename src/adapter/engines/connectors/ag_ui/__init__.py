"""The Agent-User Interaction protocol: one POST, one stream of events."""

from adapter.engines.connectors.ag_ui.connector import AgUi

__all__ = ["AgUi"]
