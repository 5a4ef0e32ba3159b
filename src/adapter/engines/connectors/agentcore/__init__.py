"""Bedrock AgentCore Runtime, and the Strands agents that run on it."""
