"""The Agent-User Interaction protocol: one POST, one stream of events."""
