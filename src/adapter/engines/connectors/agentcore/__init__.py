"""Bedrock AgentCore Runtime, and the Strands agents that run on it."""

from adapter.engines.connectors.agentcore.connector import AgentCore

__all__ = ["AgentCore"]
