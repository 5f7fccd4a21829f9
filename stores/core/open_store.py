"""From an address to an open store."""

import asyncio
import importlib
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from frameweave.frames import UsageError, WrongTypeError
from frameweave.frames.errors import needs_extra

from ..backends.addresses import is_postgres, scheme_of
from ..backends.protocol import Backend
from ..filters import FilterLike
from ..filters.reading import read_filter
from ..model.embedder import Embedder
from ..search.resolver import Predicates
from .store import Store


@asynccontextmanager
async def open_store(
    address: str | os.PathLike[str],
    *,
    embedder: Embedder | None = None,
    scope: FilterLike | None = None,
    predicates: Predicates | None = None,
    create: bool = True,
    name: str | None = None,
) -> AsyncIterator[Store]:
    """Open a store for the length of an `async with` block.

    A file or schema that is no index, or one of a newer format, raises `StoreFormatError` and is
    left as it was. One of an older format is upgraded, in one transaction. Other processes may have
    the same store open.

    Raises `InputError` if the store cannot be opened or created, `StoreUnavailableError` if the
    server is down, `FilterParseError` for a bad `scope`, and `UsageError` or `WrongTypeError` for
    any other invalid argument.

    Args:
        address: the path of a SQLite file, `":memory:"`, or a `postgresql://` address.
        embedder: embeds passages as they are put, and queries.
        scope: a filter applied to everything that is read. Nothing can lift it.
        predicates: the functions that `predicate(name=...)` may name. Each is called in a thread,
            with a `Hit` and the filter's `args`, and returns whether the passage passes.
        create: whether to make the store if it is not there.
    """
    filter = await read_filter(scope)
    backend = await _connect(address, create)
    try:
        filters = () if filter is None else (filter,)
        yield Store(backend, embedder=embedder, scope=filters, predicates=predicates, name=name)
    finally:
        await backend.aclose()


async def _connect(address: str | os.PathLike[str], create: bool) -> Backend:
    if not isinstance(address, str | os.PathLike):
        raise WrongTypeError(f"a store's address must be a path, not {type(address).__name__}")
    address = os.fspath(address)
    if is_postgres(address):
        with needs_extra("postgres"):
            from ..backends.postgres.backend import PostgresBackend
        return await PostgresBackend.open(address, create=create)
    # Only the scheme is repeated, since the rest may hold a password.
    if scheme := scheme_of(address):
        raise UsageError(
            f"no store opens {scheme} addresses: give a path, ':memory:' or postgresql://..."
        )
    if re.match("postgres(ql)?:/", address):
        raise UsageError("a postgresql:// address needs both slashes: give it as a str, not a Path")
    # It takes a tenth of a second, which neither an import nor the event loop should pay.
    await asyncio.to_thread(importlib.import_module, "numpy")
    from ..backends.sqlite.backend import SqliteBackend

    return await SqliteBackend.open(address, create=create)
