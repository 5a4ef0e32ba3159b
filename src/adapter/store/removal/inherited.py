"""Takes a deleted turn's system messages and vars from the threads and responses that inherited them."""

import hashlib
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace
from sqlalchemy import bindparam, select

from adapter.store.queries import contexts, pages, paths
from adapter.store.queries import responses as response_queries
from adapter.store.records import Context, SystemText, decode_context, decode_header, encode
from adapter.store.removal import backlog
from adapter.store.removal.backlog import Job
from adapter.store.schema.tables import responses, threads
from adapter.store.sql import Sql, Transaction, update

ROW_BYTES = 6144


class Given(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a turn set. A context from before format 0004 names no authors, so it is known by these hashes."""

    system: str = ""
    vars: str = ""

    def marked(self, context: Context, author: str) -> Context:
        if self.system and context.system and _hash(context.system) == self.system:
            context = replace(context, system="", system_texts=(SystemText(author, context.system),))
        if self.vars and not context.vars_by and _hash(context.vars) == self.vars:
            context = replace(context, vars_by=author)
        return context


_THIS_THREAD = threads.c.id == bindparam("thread")
_THIS_RESPONSE = responses.c.id == bindparam("response")
_OF_THREAD = Sql(select(threads.c.context).where(_THIS_THREAD))
_SET_OF_THREAD = Sql(update(threads, "context").where(_THIS_THREAD))
_HEADS = Sql(select(threads.c.head_id).where(threads.c.id.in_(paths.threads_through())))
_OF_RESPONSE = Sql(select(responses.c.context, responses.c.header).where(_THIS_RESPONSE))
_SET_OF_RESPONSE = Sql(update(responses, "context", "header").where(_THIS_RESPONSE))


def given_by(tx: Transaction, response_id: str, parent_id: str | None) -> Given | None:
    """What a turn set of the context. None if it set nothing."""
    own = contexts.stored_at(tx, response_id)
    if own.system or (own.vars and not own.vars_by):
        before = contexts.stored_at(tx, parent_id)
        given = Given(
            _hash(own.system) if own.system and own.system != before.system else "",
            _hash(own.vars) if not own.vars_by and own.vars != before.vars else "",
        )
        if given != Given():
            return given
    return Given() if response_id in own.authors else None


def take_from_threads(tx: Transaction, thread_ids: list[str], author: str, given: Given) -> None:
    """Goes after the step that empties the response."""
    for thread_id in thread_ids:
        stored = decode_context(tx.column(_OF_THREAD, thread=thread_id)[0])
        if (context := contexts.current(tx, given.marked(stored, author))) != stored:
            tx.run(_SET_OF_THREAD, thread=thread_id, context=encode(context))


def heirs(tx: Transaction, job: Job) -> list[list[str]]:
    """The responses that hold a copy, in slices for `take_from_responses`."""
    return [[name for name, _ in some] for some in pages.in_slices(_holders(tx, job))]


def take_from_responses(tx: Transaction, job: Job, response_ids: list[str]) -> None:
    backlog.lock_owners(tx, [job.owner])
    given = _given(job)
    for response_id in response_ids:
        if (row := tx.row(_OF_RESPONSE, response=response_id)) and row[0]:
            stored, header = decode_context(row[0]), decode_header(row[1])
            marked = given.marked(stored, job.subject)
            context = contexts.current(tx, marked)
            shows_old_vars = not stored.vars_by and header.metadata and header.metadata == stored.shown_vars
            if context.vars_by != marked.vars_by and (header.metadata_by or shows_old_vars):
                header = replace(header, metadata=context.shown_vars, metadata_by=context.vars_by)
            tx.run(_SET_OF_RESPONSE, response=response_id, context=encode(context), header=encode(header))


def _holders(tx: Transaction, job: Job) -> Iterator[tuple[str, int]]:
    """Each with what it costs to rewrite, in bytes."""
    if (place := response_queries.place(tx, job.subject)) is None:
        return
    given = _given(job)
    heads = tx.column(_HEADS, thread=place.thread_id, depth=place.depth)
    later = list(paths.parents(tx, heads, below=place.depth))
    for start in range(0, len(later), response_queries.RESPONSES_PER_READ):
        some = responses.c.id.in_(later[start : start + response_queries.RESPONSES_PER_READ])
        for name, stored in tx.large_rows(select(responses.c.id, responses.c.context).where(some)):
            if stored and job.subject in given.marked(decode_context(stored), job.subject).authors:
                yield name, ROW_BYTES + len(stored)


def _given(job: Job) -> Given:
    return msgspec.json.decode(job.detail or b"{}", type=Given)


def _hash(value: object) -> str:
    return hashlib.sha256(encode(value)).hexdigest()
