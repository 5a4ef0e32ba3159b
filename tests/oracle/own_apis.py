"""Asks a framework's own API what it holds."""

import httpx


def agno_holds(url, word):
    with httpx.Client(base_url=url, trust_env=False) as agno:
        databases = agno.get("/config").raise_for_status().json()["databases"]
        return any(
            word in agno.get("/sessions", params={"db_id": each, "limit": 100}).text for each in databases
        )
