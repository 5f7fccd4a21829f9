"""Finds, makes or upgrades the tables. Nothing is written to a schema before it is known as ours.

The `.sql` files here describe today's format. To change it, edit or add a file, and add a step to
`UPGRADES` that takes an older store to the same tables. A test compares the two results.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from importlib import resources

from psycopg import errors

from frameweave.frames import InputError

from ...model.errors import StoreFormatError, StoreUnavailableError, check_format
from .database import PostgresPool, Transaction

Step = Callable[[Transaction], Awaitable[None]]


async def _run_script(script: str, transaction: Transaction) -> None:
    await transaction.execute(script)


async def _run_file(name: str, transaction: Transaction) -> None:
    await transaction.execute(resources.files(__package__).joinpath(name).read_text("utf-8"))


_ADD_ALIASES_AND_KEYWORDS = """ALTER TABLE documents
    ADD COLUMN aliases bytea NOT NULL DEFAULT '[]',
    ADD COLUMN keywords bytea NOT NULL DEFAULT '[]'"""

UPGRADES: dict[int, list[Step]] = {
    2: [partial(_run_script, _ADD_ALIASES_AND_KEYWORDS), partial(_run_file, "journal.sql")],
}
"""The steps that lead to each format from the one before. They all run in one transaction.

A user who may not alter the tables searches an older store as it is, so a step that changes what a
search reads has to provide for that user too.
"""

FORMAT_VERSION = max(UPGRADES)
"""After a release, any change to the tables, or to the terms that a text gives, needs a new one."""

SCHEMA = "frameweave"
OLDEST_SERVER = 14

_CREATING = int.from_bytes(b"fwschema")
"""The advisory lock that makes workers which start together take turns."""

_RELATIONS = f"""SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = '{SCHEMA}'"""
_PGVECTOR = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"


async def prepare(database: PostgresPool, *, create: bool) -> None:
    """Check what the database holds, make or upgrade the tables, and set the search path.

    Raises `StoreFormatError` if the schema is not an index of a known format,
    `StoreUnavailableError` if the server is down, and `InputError` if it rejects the login, is too
    old or lacks pgvector, or if the index is missing and `create` is false.
    """
    name = database.server.name
    async with database.read() as transaction:
        if transaction.connection.info.server_version < OLDEST_SERVER * 10_000:
            raise InputError(
                f"{name} is too old: a store needs PostgreSQL {OLDEST_SERVER} or later"
            )
        if found := await _format_of(transaction, name):
            database.search_path = await _search_path(transaction, name)
    if found is None and not create:
        raise InputError(f"there is no index at {name}: make one with `frameweave index`")
    if found is None:
        await _bring_up_to_date(database)
    elif found < FORMAT_VERSION:
        with suppress(_MayNotUpgradeError):
            await _bring_up_to_date(database)


async def lock_for_writing(transaction: Transaction, name: str) -> None:
    """Wait for the turn to write documents, and check that the store has today's format.

    Raises `StoreUnavailableError` if it is yet to be upgraded, and `StoreFormatError` if a later
    release has upgraded it since it was opened.
    """
    await transaction.execute("SELECT FROM state FOR UPDATE")
    (found,) = await transaction.fetch_as(int, "SELECT version FROM frameweave_format")
    check_format(name, found, FORMAT_VERSION, "a new database")
    if found < FORMAT_VERSION:
        raise StoreUnavailableError(
            f"{name} has format {found}, which this user may not upgrade: "
            "open it once as the owner of its tables"
        )


class _MayNotUpgradeError(Exception):
    """The user does not own the tables, or the server is read-only."""


async def _bring_up_to_date(database: PostgresPool) -> None:
    name = database.server.name
    async with database.write() as transaction:
        await transaction.execute("SELECT pg_advisory_xact_lock($1)", _CREATING)
        # Read under the lock, since another worker may have got here first.
        if (found := await _format_of(transaction, name)) is None:
            await _create(transaction, name)
        elif found < FORMAT_VERSION:
            await _upgrade(transaction, found)
        database.search_path = await _search_path(transaction, name)


async def _upgrade(transaction: Transaction, found: int) -> None:
    try:
        # Writers take this lock first too, so that neither can deadlock the other.
        await transaction.execute("SELECT FROM state FOR UPDATE")
        for version in range(found + 1, FORMAT_VERSION + 1):
            for step in UPGRADES[version]:
                await step(transaction)
        await transaction.execute("UPDATE frameweave_format SET version = $1", FORMAT_VERSION)
    except (errors.InsufficientPrivilege, errors.ReadOnlySqlTransaction):
        raise _MayNotUpgradeError from None


async def _format_of(transaction: Transaction, name: str) -> int | None:
    """None if the schema is absent or empty. Anything else that we cannot read is refused."""
    if not (relations := await transaction.fetch_as(str, _RELATIONS)):
        return None
    if "frameweave_format" in relations:
        match await transaction.fetch(f"SELECT * FROM {SCHEMA}.frameweave_format"):
            case [(int(version), *_)]:
                check_format(name, version, FORMAT_VERSION, "a new database")
                return version
    raise StoreFormatError(
        f"the schema {SCHEMA!r} of {name} is not a frameweave index; it has been left as it was"
    )


async def _search_path(transaction: Transaction, name: str) -> str:
    """The server quotes the name of pgvector's schema."""
    if not (found := await transaction.fetch_as(str, _PGVECTOR)):
        raise StoreFormatError(f"{name} is damaged: its pgvector extension has been dropped")
    return f"{SCHEMA}, {found[0]}"


async def _create(transaction: Transaction, name: str) -> None:
    try:
        await transaction.execute("CREATE EXTENSION IF NOT EXISTS vector")
    except (errors.FeatureNotSupported, errors.UndefinedFile):
        raise InputError(f"the server of {name} lacks pgvector: install it there") from None
    except (errors.InsufficientPrivilege, errors.InvalidSchemaName):
        raise InputError(
            f"pgvector is not enabled in {name}: have a superuser run `CREATE EXTENSION vector`"
        ) from None
    # `IF NOT EXISTS` would need the right to create schemas, even where one has been made for us.
    if not await transaction.fetch(f"SELECT 1 FROM pg_namespace WHERE nspname = '{SCHEMA}'"):
        await transaction.execute(f"CREATE SCHEMA {SCHEMA}")
    await transaction.execute(f"SET LOCAL search_path = {await _search_path(transaction, name)}")
    for file in sorted(file.name for file in resources.files(__package__).iterdir()):
        if file.endswith(".sql"):
            await _run_file(file, transaction)
    await transaction.execute("INSERT INTO frameweave_format VALUES ($1)", FORMAT_VERSION)
