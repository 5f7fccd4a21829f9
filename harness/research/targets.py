"""External knowledge: other systems' databases, searched in place instead of imported."""

import os
import re
import sqlite3
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any, Protocol

import msgspec
from anyio import to_thread
from msgspec import Struct

from frameweave.frames import CallError, InputError, UsageError
from frameweave.stores import SearchQuery, Store, field_filter, open_store
from frameweave.stores.model.terms import query_words

from .files import read_json

_NOT_CODE = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'", re.DOTALL)
_TENANT = re.compile(r"[:@$]tenant\b|%\(tenant\)s")


class Row(Struct, frozen=True):
    """A text that a target found, and the cell that it came from."""

    table: str
    row: str
    column: str
    text: str
    title: str = ""


class Target(Protocol):
    """A searchable body of knowledge. It is responsible for limiting what each tenant sees."""

    async def search(self, query: str, *, tenant: str, limit: int) -> Sequence[Row]:
        """Return up to `limit` rows, best first. Any exception is this source's failure."""


class TextTarget:
    """Searches a store, or the index at an address. A row is a document, and its table a file.

    Args:
        tenant_field: the metadata field that names a document's tenant.
        shared: every tenant may read every document.
    """

    def __init__(
        self,
        store: Store | str | os.PathLike[str],
        *,
        tenant_field: str = "tenant",
        shared: bool = False,
    ) -> None:
        self._store = store
        self._field = None if shared else tenant_field

    async def search(self, query: str, *, tenant: str, limit: int) -> Sequence[Row]:
        """Return up to `limit` hits that `tenant` may read, best first.

        Raises `CallError` if the search fails, and what `open_store` raises for a bad address.
        """
        own = None if self._field is None else field_filter(self._field, eq=tenant)
        given = self._store
        opened = nullcontext(given) if isinstance(given, Store) else open_store(given, create=False)
        async with opened as store, store.open() as connection:
            found = (await connection.call(SearchQuery(query, filter=own, limit=limit))).unwrap()
        return [Row(hit.source, hit.doc_id, "text", hit.text, hit.title) for hit in found.hits]


class SqlTarget:
    """Runs one fixed SQL statement. Request data reaches it only as bound parameters.

    The parameters are `tenant`, `limit`, `query` (as it was written) and `match` (its words, quoted
    and joined by OR, for FTS5). The statement selects `id`, `column` and optionally `title`.

    Raises `UsageError` if the statement does not use `tenant` and the target is not `shared`.

    Args:
        database: a SQLite file, which is opened read-only, or a function that gives a new DB-API
            connection whose driver takes named parameters.
        table: the name that locations give.
        shared: every tenant may read every row, so the statement need not use `tenant`.
    """

    def __init__(
        self,
        database: str | os.PathLike[str] | Callable[[], Any],
        sql: str,
        *,
        table: str,
        column: str = "text",
        shared: bool = False,
    ) -> None:
        if not (shared or _TENANT.search(_NOT_CODE.sub("", sql))):
            raise UsageError("the statement must select by :tenant, unless the target is shared")
        self._database = database if callable(database) else Path(database).absolute()
        self._sql = sql
        self._table = table
        self._column = column

    async def search(self, query: str, *, tenant: str, limit: int) -> Sequence[Row]:
        """Run the statement in a thread, and return up to `limit` rows, omitting empty ones.

        Raises `CallError` if SQLite fails or a required column is missing. Other drivers'
        exceptions propagate.
        """
        if not query_words(query):
            return []
        parameters = {"tenant": tenant, "limit": limit, "query": query, "match": _match(query)}
        stop = threading.Event()
        try:
            return await to_thread.run_sync(self._run, parameters, stop, abandon_on_cancel=True)
        except sqlite3.Error as error:
            raise CallError("unavailable", f"the statement failed: {error}") from error
        finally:
            stop.set()

    def _run(self, parameters: dict[str, Any], stop: threading.Event) -> list[Row]:
        with closing(self._connect()) as connection:
            if isinstance(connection, sqlite3.Connection):
                connection.set_progress_handler(stop.is_set, 10_000)
            cursor = connection.cursor()
            cursor.execute(self._sql, parameters)
            names = [column[0] for column in cursor.description or ()]
            if not {"id", self._column} <= set(names):
                raise CallError("tool_error", f"the statement must select id and {self._column}")
            rows = [dict(zip(names, r, strict=True)) for r in cursor.fetchmany(parameters["limit"])]
        return [
            Row(self._table, str(row["id"]), self._column, text, _text(row.get("title")))
            for row in rows
            if (text := _text(row[self._column]))
        ]

    def _connect(self) -> Any:
        if isinstance(self._database, Path):
            return sqlite3.connect(f"{self._database.as_uri()}?mode=ro", uri=True)
        return self._database()


def _match(query: str) -> str:
    """Build an FTS5 query. Words stay as written, for the table's own tokenizer to normalize."""
    wanted = set(query_words(query))
    words = [word for word in query.split() if wanted.intersection(query_words(word))]
    return " OR ".join('"{}"'.format(word.replace('"', '""')) for word in words or [query])


def _text(cell: object) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return "" if cell is None else str(cell)


class _TextSpec(Struct, tag="text", forbid_unknown_fields=True):
    database: str
    tenant_field: str = "tenant"
    shared: bool = False


class _SqlSpec(Struct, tag="sql", forbid_unknown_fields=True):
    database: str
    sql: str
    table: str
    column: str = "text"
    shared: bool = False


def read_targets(path: str | os.PathLike[str]) -> dict[str, Target]:
    """Read targets from a JSON file. Database paths are relative to the file's folder.

    Raises `InputError`, naming the file, if it is unreadable or invalid.
    """
    fields = read_json(path)
    targets: dict[str, Target] = {}
    try:
        for name, given in msgspec.convert(fields, dict[str, _TextSpec | _SqlSpec]).items():
            options = msgspec.structs.asdict(given)
            database = options.pop("database")
            if not (isinstance(given, _TextSpec) and "://" in database):
                database = Path(path).parent / database
            kind = TextTarget if isinstance(given, _TextSpec) else SqlTarget
            targets[name] = kind(database, **options)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return targets
