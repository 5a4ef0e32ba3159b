"""The steps of each agent whose text is held back, since one of their streamed messages was withdrawn."""

from collections.abc import Iterable

from sqlalchemy import select, text

from adapter.store.queries import signals
from adapter.store.schema.tables import held_steps
from adapter.store.sql import Sql, Transaction

_ADD = Sql(text("INSERT INTO held_steps (agent, step) VALUES (:agent, :step) ON CONFLICT DO NOTHING"))
_ALL = Sql(select(held_steps.c.agent, held_steps.c.step))


def add(tx: Transaction, agent: str, steps: Iterable[str]) -> None:
    """Adds the steps, and tells the other replicas. Sorted ones cannot deadlock with another's."""
    for step in steps:
        tx.run(_ADD, agent=agent, step=step)
    signals.announce(tx, signals.HELD_STEPS)


def of_all_agents(tx: Transaction) -> list[tuple[str, str]]:
    return tx.rows(_ALL)
