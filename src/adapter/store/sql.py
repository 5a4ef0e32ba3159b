"""SQLAlchemy Core statements, compiled once and run on the driver's own cursor.

Going through an SQLAlchemy connection would cost several times what the statements themselves do.
Its type processors are skipped too, so a column can only be of a type that the drivers take as it is.
"""

from typing import Any

from sqlalchemy import ClauseElement, Dialect, Table, Update, bindparam

Row = tuple[Any, ...]


class Sql:
    """A statement to keep in a module's constant. `postgresql` is its form there, if that differs."""

    def __init__(self, statement: ClauseElement, *, postgresql: ClauseElement | None = None) -> None:
        self._forms = {"sqlite": statement, "postgresql": statement if postgresql is None else postgresql}
        self._compiled: dict[str, tuple[str, dict[str, Any]]] = {}

    def compiled(self, dialect: Dialect) -> tuple[str, dict[str, Any]]:
        """The SQL text, and the values of the parameters that the statement itself fixes."""
        if dialect.name not in self._compiled:
            compiled: Any = self._forms[dialect.name].compile(dialect=dialect)
            fixed = {name: bind.value for bind, name in compiled.bind_names.items() if not bind.required}
            self._compiled[dialect.name] = (str(compiled), fixed)
        return self._compiled[dialect.name]


class Transaction:
    """Runs an `Sql`, or a statement built for one call with its values in it."""

    def __init__(self, connection: Any, dialect: Dialect, shard: str) -> None:
        self.connection = connection
        self.dialect = dialect
        self.shard = shard
        self._cursor = connection.cursor()

    def run(self, statement: Sql | ClauseElement, /, **values: Any) -> int:
        """The number of rows changed."""
        if isinstance(statement, Sql):
            sql, fixed = statement.compiled(self.dialect)
            self._cursor.execute(sql, fixed | values if fixed else values)
        else:
            once = statement.compile(dialect=self.dialect, compile_kwargs={"render_postcompile": True})
            self._cursor.execute(str(once), once.params)
        changed: int = self._cursor.rowcount
        return changed

    def rows(self, statement: Sql | ClauseElement, /, **values: Any) -> list[Row]:
        self.run(statement, **values)
        rows: list[Row] = self._cursor.fetchall()
        return rows

    def row(self, statement: Sql | ClauseElement, /, **values: Any) -> Row | None:
        rows = self.rows(statement, **values)
        return rows[0] if rows else None


def update(table: Table, *columns: str, **fixed: Any) -> Update:
    """An UPDATE that sets each of `columns` to the parameter of the same name."""
    return table.update().values({**{name: bindparam(name) for name in columns}, **fixed})
