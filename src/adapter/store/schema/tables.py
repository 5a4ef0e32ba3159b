"""The schema as of the newest migration.

Callers' text is stored inside JSON blobs, which can hold NUL on every database. Large columns come last,
so that SQLite reads the others without following overflow pages. `end_user` is "" for the shared bucket.
"""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text

metadata = MetaData()


def _owner() -> list[Column[str]]:
    return [Column("key_name", Text, nullable=False), Column("end_user", Text, nullable=False)]


def _index_where_set(name: str, first: str, *more: str) -> Index:
    is_set = text(f"{first} IS NOT NULL")
    return Index(name, first, *more, sqlite_where=is_set, postgresql_where=is_set)


threads = Table(
    "threads",
    metadata,
    Column("id", Text, primary_key=True),
    *_owner(),
    Column("agent", Text, nullable=False),
    Column("parent_id", Text),  # a fork's path leaves this thread's responses at `fork_depth`
    Column("fork_depth", Integer, nullable=False),
    Column("head_id", Text, nullable=False),  # the last response, whatever became of it
    Column("head_depth", Integer, nullable=False),
    Column("status", Text, nullable=False),  # the head's; `in_progress` is the claim on the thread
    Column("latest_id", Text),  # the last response that is history
    Column("latest_depth", Integer, nullable=False),
    Column("epoch", Integer, nullable=False),  # raised whenever its history changes under it
    Column("digest", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("preview", Text),  # null once no user message is left
    Column("context", LargeBinary, nullable=False),
    Column("engine_state", LargeBinary, nullable=False),
    Column("hidden", Text),  # `deleted`, or the id of the one socket that it is for
    Column("chat", Text),
    Column("label", LargeBinary),
    Column("safety_identifier", Text),  # no turn with another can go on from it
    Column("stand_in_user", Text),  # the end user whom its engine is told of, if `end_user` is ""
    Column("unidentified_depth", Integer, nullable=False, server_default="0"),  # before it had an identifier
    Column("shares_user", Integer, nullable=False, server_default="1"),  # 1 in threads of earlier formats
    Column("kept_depth", Integer),  # once deleted: forks stand on its responses down to this depth
    Column("stopping_until", Double),  # no turn calls its engine before then, unless this is cleared
    Index("threads_by_owner", "key_name", "end_user", "updated_at"),
    Index("threads_by_age", "updated_at"),
    _index_where_set("threads_by_parent", "parent_id", "fork_depth"),
    _index_where_set("threads_by_identifier", "safety_identifier"),
    _index_where_set("threads_by_hidden", "hidden"),
    _index_where_set("threads_by_chat", "chat", "key_name", "end_user", "updated_at"),
)

responses = Table(
    "responses",
    metadata,
    Column("id", Text, primary_key=True),
    *_owner(),
    Column("agent", Text, nullable=False),
    Column("thread_id", Text, nullable=False),
    Column("parent_id", Text),
    Column("depth", Integer, nullable=False),
    Column("status", Text, nullable=False),  # in_progress, completed, incomplete, cancelled, failed, deleted
    Column("created_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("first_delta_seconds", Double),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("ran_tools", Integer, nullable=False),
    Column("header", LargeBinary),
    Column("context", LargeBinary),
    Column("diagnosis", LargeBinary),
    Column("messages", LargeBinary, nullable=False),
    Column("entries", LargeBinary),  # once the turn has ended, its journal from `entries_start` on
    Column("entries_start", Integer),  # null is 0; what comes before it stays in `journal_chunks`
    Column("hidden", Text),  # the id of the one socket that it is for
    Column("backend", Text),  # where the turn ended, if its agent lists `backends`
    Column("brief", LargeBinary),  # while its turn runs, if another process could take that over
    Column("estimated_input", BigInteger),  # tokens beyond those that the engine reported
    Column("estimated_output", BigInteger),
)

running = Table(
    "running",
    metadata,
    Column("response_id", Text, primary_key=True),
    Column("thread_id", Text, nullable=False),
    Column("runner_id", Text, nullable=False),  # empty from a handover until the turn is taken
    Column("fingerprint", Text, nullable=False),
    Column("flushed", Integer, nullable=False),
    Column("cancel_asked", Integer, nullable=False),
    Column("followed", Integer),  # 1 once another replica reads it; a trigger then announces its progress
    Column("state", LargeBinary),  # its `RunState`; null in earlier formats
    *(Column(name, Text) for name in ("key_name", "end_user", "agent")),  # for limits and the overview
    sqlite_with_rowid=False,
)

journal_chunks = Table(
    "journal_chunks",
    metadata,
    Column("response_id", Text, primary_key=True),
    Column("position", Integer, primary_key=True),  # of the chunk's first entry in the journal
    Column("entries", LargeBinary, nullable=False),
)

# The messages that are too long for their response's row.
message_parts = Table(
    "message_parts",
    metadata,
    Column("response_id", Text, primary_key=True),
    Column("field", Text, primary_key=True),  # seeds, prompt or answer
    Column("position", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# The list of what is still to be removed: `store/removal/backlog.py`.
removals = Table(
    "removals",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("subject", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("person", Text),
    Column("thread_id", Text),  # while it is attached to a thread that is in use
    Column("agent", Text, nullable=False),  # with `backend`, the server that holds it; "" for the store
    Column("backend", Text, nullable=False),
    Column("waits_for", Text),  # a running response, or a process
    Column("since", Double, nullable=False),
    Column("stamp", Double, nullable=False),
    Column("due_at", Double),  # null while it is attached, and if its engine has no call that deletes it
    Column("tries", Integer, nullable=False),
    Column("slices", Integer, nullable=False),  # written ahead of a response's commit
    Column("detail", LargeBinary),
    Index("removals_by_owner", "owner"),
    _index_where_set("removals_by_person", "person"),
    _index_where_set("removals_by_thread", "thread_id"),
    _index_where_set("removals_by_time", "due_at"),
)

runners = Table(
    "runners",
    metadata,
    Column("id", Text, primary_key=True),
    Column("expires_at", Double, nullable=False),
)

idempotency = Table(
    "idempotency",
    metadata,
    Column("key_name", Text, primary_key=True),
    Column("end_user", Text, primary_key=True),
    Column("idempotency_key", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("response_id", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("idempotency_by_age", "created_at"),
)

# Turns that a client left without its answer, or that a second client joined. A plain turn has no row.
unanswered = Table(
    "unanswered",
    metadata,
    Column("response_id", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("first_left", Integer, nullable=False),  # 1 once the client that began it has left
    Column("joiners", Integer, nullable=False),  # how many others wait for it
    Column("runner_id", Text, nullable=False),  # the process that the latest of them came to
    Column("cancels", Integer, nullable=False),  # 1 if it is cancelled unless a client comes
    Column("changed_at", Double, nullable=False),
    Index("unanswered_by_fingerprint", "fingerprint"),
)

# The steps of an agent that have withdrawn a message after it was streamed.
held_steps = Table(
    "held_steps",
    metadata,
    Column("agent", Text, primary_key=True),
    Column("step", Text, primary_key=True),
)

files = Table(
    "files",
    metadata,
    Column("id", Text, primary_key=True),
    *_owner(),
    Column("state", Text, nullable=False),  # staged, uploaded, inline or deleted
    Column("purpose", Text, nullable=False),
    Column("filename", Text, nullable=False),
    Column("media_type", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("files_by_owner", "key_name", "end_user", "id"),
    Index("files_by_age", "state", "created_at"),
)

file_chunks = Table(
    "file_chunks",
    metadata,
    Column("file_id", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

file_uses = Table(
    "file_uses",
    metadata,
    Column("response_id", Text, primary_key=True),
    Column("file_id", Text, primary_key=True),
    Index("file_uses_by_file", "file_id"),
)

# What turns have spent, estimates included. A cost is so many millionths, and a rest in billionths of those.
SPENT = (
    "turns", "input_tokens", "cached_tokens", "output_tokens", "estimated_tokens",
    "cost_millionths", "cost_rest",
)  # fmt: skip
# What `/usage` shows: the engines' own counts, less those of the responses that were deleted.
SHOWN = ("shown_responses", "shown_input", "shown_output")

# Each connection counts in rows of its own (`shard`), so that no two ever wait for one counter.
ledger = Table(
    "ledger",
    metadata,
    Column("key_name", Text, primary_key=True),
    Column("end_user", Text, primary_key=True),
    Column("day", Integer, primary_key=True),  # UTC days since 1970
    Column("agent", Text, primary_key=True),
    Column("shard", Text, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in (*SPENT, *SHOWN)),
    Index("ledger_by_day", "day"),
    sqlite_with_rowid=False,
)

ledger_totals = Table(
    "ledger_totals",
    metadata,
    Column("key_name", Text, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("shard", Text, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in SPENT),
    Index("ledger_totals_by_day", "day"),
    sqlite_with_rowid=False,
)

# The requests of the last minute, of each key and end user that has a `requests_per_minute`.
counted_requests = Table(
    "counted_requests",
    metadata,
    Column("holder", Text, primary_key=True),  # a hash
    Column("until", Double, primary_key=True),  # it never falls as `number` rises
    Column("number", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)

console_sign_ins = Table(
    "console_sign_ins",
    metadata,
    Column("digest", Text, primary_key=True),  # of the cookie and the key's secret; neither is stored
    Column("expires_at", Double, nullable=False),
    Column("secret_tag", Text),  # a slow hash of the secret, whose sign-ins go when it does
)

# What the console's figures need of a turn that was deleted. It holds no text and names no end user.
deleted_turns = Table(
    "deleted_turns",
    metadata,
    Column("id", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("backend", Text),
    Column("status", Text, nullable=False),  # before the delete
    Column("first_delta_seconds", Double),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("key_name", Text),  # null in earlier formats
)

# The console's figures for each period that is over, as counted from `responses` and `deleted_turns`.
console_tallies = Table(
    "console_tallies",
    metadata,
    Column("seconds", Integer, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    Column("by_agent", LargeBinary, nullable=False),
)
