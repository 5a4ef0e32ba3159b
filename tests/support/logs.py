"""Reads what the `logs` fixture has caught."""


def lines(logs, event):
    return [line for line in logs if line["event"] == event]
