"""Finding or making the tables. Nothing is written to a schema before it is known to be ours."""

from importlib import resources

from psycopg import errors

from frameweave.frames import InputError

from ...model.errors import StoreFormatError, check_format
from .database import PostgresPool, Transaction

SCHEMA = "frameweave"
FORMAT_VERSION = 1
"""Raise it with any change to the tables, or to the terms that a text gives."""
OLDEST_SERVER = 14

_CREATING = int.from_bytes(b"fwschema")
"""The advisory lock that makes workers which start together take turns."""

_RELATIONS = f"""SELECT relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = '{SCHEMA}'"""
_PGVECTOR = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"


async def prepare(database: PostgresPool, *, create: bool) -> None:
    """Check what the database holds, make the tables if need be, and set the search path.

    Raises `StoreFormatError` if the schema is not an index of this format, `StoreUnavailableError`
    if the server is down, and `InputError` if it rejects the login, is too old or lacks pgvector,
    or if the index is missing and `create` is false.
    """
    name = database.server.name
    async with database.read() as transaction:
        if transaction.connection.info.server_version < OLDEST_SERVER * 10_000:
            raise InputError(
                f"{name} is too old: a store needs PostgreSQL {OLDEST_SERVER} or later"
            )
        if await _exists(transaction, name):
            database.search_path = await _search_path(transaction, name)
            return
    if not create:
        raise InputError(f"there is no index at {name}: make one with `frameweave index`")
    async with database.write() as transaction:
        await transaction.execute("SELECT pg_advisory_xact_lock($1)", _CREATING)
        if not await _exists(transaction, name):
            await _create(transaction, name)
        database.search_path = await _search_path(transaction, name)


async def _exists(transaction: Transaction, name: str) -> bool:
    """False if the schema is absent or empty. Anything else that we cannot read is refused."""
    if not (relations := await transaction.fetch_as(str, _RELATIONS)):
        return False
    if "frameweave_format" in relations:
        match await transaction.fetch(f"SELECT * FROM {SCHEMA}.frameweave_format"):
            case [(int(version), *_)]:
                check_format(name, version, FORMAT_VERSION, "a new database")
                return True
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
    await transaction.execute(
        resources.files(__package__).joinpath("schema.sql").read_text("utf-8")
    )
    await transaction.execute("INSERT INTO frameweave_format VALUES ($1)", FORMAT_VERSION)
