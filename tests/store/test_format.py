"""The JSON in the store is part of its format. An older replica refuses a tag that it does not know."""

from pathlib import Path

from msgspec import inspect

from adapter.model.journal import Entry, Header
from adapter.model.run_state import RunState
from adapter.store import records
from adapter.store.removal.erasure import Erasure
from adapter.store.removal.inherited import Given
from adapter.store.removal.remote import Remote
from adapter.store.schema import migrate

STORED = (
    Entry,
    Header,
    records.Context,
    records.Label,
    records.EngineState,
    records.Messages,
    records.Diagnosis,
    records.Brief,
    Remote,
    Erasure,
    Given,
    RunState,
)
PINNED = Path(__file__).with_name("formats")
MIGRATIONS = Path(migrate.__file__).with_name("migrations") / "versions"


def shape(kind, named):
    """A type in words. Each struct that it holds goes into `named`."""
    match kind:
        case inspect.StructType() | inspect.DataclassType():
            name = getattr(kind, "tag", None) or kind.cls.__name__
            fields = (
                f"{each.encode_name}{'' if each.required else '?'}: {shape(each.type, named)}"
                for each in kind.fields
            )
            named[name] = ", ".join(fields)
            return name
        case inspect.UnionType():
            return " | ".join(sorted(shape(each, named) for each in kind.types))
        case inspect.LiteralType():
            return " | ".join(map(repr, kind.values))
        case inspect.DictType():
            return f"{{{shape(kind.value_type, named)}}}"
        case inspect.CollectionType():
            return f"[{shape(kind.item_type, named)}]"
    return type(kind).__name__.removesuffix("Type").lower()


def described():
    named = {}
    for kind in STORED:
        shape(inspect.type_info(kind), named)
    return "".join(f"{name}({fields})\n" for name, fields in sorted(named.items()))


def test_stored_json_changes_only_with_the_revision():
    """If this revision has been released, add a migration and a file for the next. Never edit its file."""
    assert described() == (PINNED / f"{migrate.REVISION}.txt").read_text()


def test_the_revision_is_that_of_the_last_migration():
    assert max(path.name[:4] for path in MIGRATIONS.glob("*.py")) == migrate.REVISION
