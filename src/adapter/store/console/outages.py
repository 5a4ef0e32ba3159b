"""Which backends are down, as far as the latest turns of all replicas can tell."""

from collections.abc import Mapping

from sqlalchemy import text

from adapter.store.records import decode_diagnosis
from adapter.store.sql import Sql, Transaction

TURNS_SEARCHED = 20_000
FAILURES_READ = 200

Server = tuple[str, str]
"""An agent, and one of its backends."""

_OLDEST_SEARCHED = Sql(text(f"SELECT id FROM responses ORDER BY id DESC LIMIT 1 OFFSET {TURNS_SEARCHED}"))
_UNREACHABLE = (
    "SELECT agent, created_at, diagnosis FROM responses WHERE id > :oldest AND {} > 0 "
    f"ORDER BY id DESC LIMIT {FAILURES_READ}"
)
_COULD_NOT_CONNECT = Sql(
    text(_UNREACHABLE.format("instr(diagnosis, :field)")),
    postgresql=text(_UNREACHABLE.format("position(:field IN diagnosis)")),
)
_LAST_ANSWERS = Sql(
    text(
        "SELECT agent, backend, max(created_at) FROM responses WHERE id > :oldest "
        "AND (status IN ('completed', 'incomplete') OR first_delta_seconds IS NOT NULL) GROUP BY 1, 2"
    )
)


def down(tx: Transaction, failed_here: Mapping[Server, float]) -> set[Server]:
    """Those that have answered no turn that began after a connection to them last failed.

    `failed_here` has the times of this process's own failures, which may not be stored yet.
    """
    failed, oldest = dict(failed_here), tx.value(_OLDEST_SEARCHED) or ""
    for agent, began, diagnosis in tx.large_rows(_COULD_NOT_CONNECT, oldest=oldest, field=b'"unreachable":'):
        for backend in decode_diagnosis(diagnosis).unreachable:
            failed[agent, backend] = max(began, failed.get((agent, backend), 0))
    answers = tx.rows(_LAST_ANSWERS, oldest=oldest) if failed else []
    answered = {(agent, backend): began for agent, backend, began in answers}
    return {server for server, moment in failed.items() if answered.get(server, 0) < moment}
