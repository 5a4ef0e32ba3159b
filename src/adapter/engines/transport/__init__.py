"""How requests reach an engine and replies come back: the pool, credentials, bodies and frames."""
