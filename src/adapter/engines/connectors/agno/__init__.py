"""Agno's AgentOS: its agents, teams and workflows."""

from adapter.engines.connectors.agno.connector import Agno

__all__ = ["Agno"]
