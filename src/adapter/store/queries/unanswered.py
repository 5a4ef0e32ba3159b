"""Which turns a client has left without its answer, so that its retry can take them on any replica."""

from sqlalchemy import and_, bindparam, case, exists, or_, select, text, union

from adapter.store.records import DELETED, decode_diagnosis
from adapter.store.schema.tables import responses, runners, running, threads, unanswered
from adapter.store.sql import Script, Sql, Transaction, update

# How long after its last client left a turn can be taken. OpenAI's SDKs wait for 8 s at most.
RETRY_SECONDS = 60

_THIS_TURN = unanswered.c.response_id == bindparam("response")
_ALIKE = unanswered.c.fingerprint == bindparam("fingerprint")
_IS_LEFT = and_(unanswered.c.first_left == 1, unanswered.c.joiners == 0)
_NEW = (
    "INSERT INTO unanswered (response_id, fingerprint, first_left, joiners, runner_id, cancels, changed_at)"
)
_OR_CHANGE = "ON CONFLICT (response_id) DO UPDATE SET changed_at = :now,"

_FIRST_LEAVES = Sql(
    text(
        f"{_NEW} VALUES (:response, :fingerprint, 1, 0, '', :cancels, :now) "
        f"{_OR_CHANGE} first_left = 1, cancels = :cancels"
    )
)
_FIRST_IS_CUT_OFF = Sql(
    text(
        f"{_NEW} SELECT response_id, fingerprint, 1, 0, '', 0, :now FROM running "
        f"WHERE response_id = :response {_OR_CHANGE} first_left = 1 WHERE unanswered.first_left = 0"
    )
)
_JOIN = Sql(
    text(
        f"{_NEW} VALUES (:response, :fingerprint, 0, 1, :runner, 0, :now) "
        f"{_OR_CHANGE} joiners = unanswered.joiners + 1, runner_id = :runner"
    )
)
_TAKE = Sql(update(unanswered, "runner_id", "changed_at", joiners=1).where(_THIS_TURN, _IS_LEFT))
_ONE_FEWER = case((unanswered.c.joiners > 0, unanswered.c.joiners - 1), else_=0)
_JOINER_LEAVES = Sql(update(unanswered, "cancels", "changed_at", joiners=_ONE_FEWER).where(_THIS_TURN))
_JOINERS_ARE_CUT_OFF = Sql(
    update(unanswered, "changed_at", joiners=0).where(
        unanswered.c.joiners > 0, unanswered.c.runner_id.not_in(select(runners.c.id))
    )
)
_FORGET = Sql(unanswered.delete().where(_THIS_TURN))

_STATE = Sql(select(_IS_LEFT, unanswered.c.cancels, unanswered.c.changed_at).where(_THIS_TURN))
# Whoever went on from a thread's first turn has that thread, and no retry may get it too.
_NOBODY_WENT_ON = or_(threads.c.head_id == responses.c.id, responses.c.depth > threads.c.fork_depth + 1)
_LEFT = Sql(
    select(unanswered.c.response_id, responses.c.diagnosis)
    .join_from(unanswered, responses, responses.c.id == unanswered.c.response_id)
    .join(threads, threads.c.id == responses.c.thread_id)
    .where(_ALIKE, _IS_LEFT, unanswered.c.changed_at > bindparam("since"), _NOBODY_WENT_ON)
    .where(responses.c.status != DELETED, threads.c.hidden.is_(None))
    .order_by(unanswered.c.changed_at.desc())
)
_WITH_A_CLIENT = union(
    select(running.c.runner_id).where(
        running.c.fingerprint == bindparam("fingerprint"),
        ~exists().where(unanswered.c.response_id == running.c.response_id, unanswered.c.first_left == 1),
    ),
    select(unanswered.c.runner_id).where(_ALIKE, unanswered.c.joiners > 0),
).subquery()
_HOSTS = Sql(
    select(_WITH_A_CLIENT.c.runner_id, runners.c.expires_at).outerjoin_from(
        _WITH_A_CLIENT, runners, runners.c.id == _WITH_A_CLIENT.c.runner_id
    )
)


def first_leaves(response_id: str, fingerprint: str, now: float, *, cancels: bool) -> Script:
    return [_FIRST_LEAVES.step(response=response_id, fingerprint=fingerprint, cancels=int(cancels), now=now)]


def joiner_leaves(response_id: str, now: float, *, cancels: bool) -> Script:
    return [_JOINER_LEAVES.step(response=response_id, cancels=int(cancels), changed_at=now)]


def first_is_cut_off(response_id: str, now: float) -> Script:
    """Notes that a turn's client has left, which its process is no longer there to say."""
    return [_FIRST_IS_CUT_OFF.step(response=response_id, now=now)]


def joiners_are_cut_off(now: float) -> Script:
    """Frees the turns whose joiners waited in a process that holds no lease. On SQLite that is all."""
    return [_JOINERS_ARE_CUT_OFF.step(changed_at=now)]


def join(response_id: str, fingerprint: str, runner_id: str, now: float) -> Script:
    return [_JOIN.step(response=response_id, fingerprint=fingerprint, runner=runner_id, now=now)]


def take(response_id: str, runner_id: str, now: float) -> Script:
    """Joins a turn only if no client waits for it."""
    return [_TAKE.guard(response=response_id, runner_id=runner_id, changed_at=now)]


def forget(response_id: str) -> Script:
    return [_FORGET.step(response=response_id)]


def look_for(tx: Transaction, fingerprint: str, now: float) -> tuple[list[str], dict[str, float | None]]:
    """The turns of this request that can be taken, and the processes where a client seems to wait for one.

    The turn that was left last comes first. Each process comes with the end of its lease.
    """
    hosts = tx.rows(_HOSTS, fingerprint=fingerprint)  # first, so that a turn is in one or the other
    left = tx.rows(_LEFT, fingerprint=fingerprint, since=now - RETRY_SECONDS)
    return [name for name, ended in left if not (ended and decode_diagnosis(ended).unreached)], dict(hosts)


def is_left(tx: Transaction, response_id: str) -> bool:
    row = tx.row(_STATE, response=response_id)
    return bool(row and row[0])


def only_awaits_a_retry(tx: Transaction, response_id: str) -> bool:
    """Whether a turn is about to be cancelled, since its clients have left."""
    row = tx.row(_STATE, response=response_id)
    return bool(row and row[0] and row[1])


def had_a_client_since(tx: Transaction, response_id: str, left_at: float) -> bool:
    """Whether one waits for the turn, or one has come or gone since that moment."""
    row = tx.row(_STATE, response=response_id)
    return row is not None and (not row[0] or row[2] != left_at)
