"""Agno's AgentOS: its agents, teams and workflows."""
