"""Opening and making index files. Nothing is written to a file before it is known to be ours."""

import json
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from frameweave.frames import InputError

from ...model.errors import StoreFormatError, check_format
from .schema import APPLICATION_ID, FORMAT_VERSION, bring_up_to_date

MEMORY = ":memory:"

LOCK_TIMEOUT = 60.0
"""Seconds to wait for another process's write."""
LOCK_POLL = 0.05


def locate(address: str, *, create: bool) -> str:
    """Check what is at this address, make or upgrade the index if need be, and return its URI.

    Raises `StoreFormatError` for anything but an index of a known format, and `InputError` if the
    index is missing and cannot or may not be created.
    """
    if address == MEMORY:
        return "file::memory:"
    path = Path(address).expanduser().absolute()
    if path.is_dir():
        raise StoreFormatError(f"{address or '.'} is a folder, not an index file")
    if not path.exists():
        if not create:
            raise InputError(f"there is no index at {address}: make one with `frameweave index`")
        if not path.parent.is_dir():
            raise InputError(f"cannot make {address}: there is no folder {path.parent}")
    elif not path.is_file():
        raise _not_an_index(address)
    uri = path.as_uri()
    has_log = Path(f"{path.resolve()}-wal").exists()
    if path.exists() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        # Reading a write-ahead log needs files beside the index, which cannot be made here.
        uri += "?mode=ro" if has_log else "?immutable=1"
    found = _format_of(address, path, uri, has_log) if path.exists() else None
    if found is None and not create:
        raise _not_an_index(address)
    if found is None or (found < FORMAT_VERSION and "?" not in uri):
        check_format(address, _write_tables(uri), FORMAT_VERSION, "a new file")
    return uri


def connect(uri: str, cache_mib: int) -> sqlite3.Connection:
    """Open a connection with durable commits and manual transactions. Raises `sqlite3.Error`."""
    connection = sqlite3.connect(uri, uri=True, timeout=LOCK_POLL, isolation_level=None)
    try:
        if uri == "file::memory:":
            bring_up_to_date(connection)
        connection.create_function("from_json", 1, json.loads, deterministic=True)
        # Memory holds checkpoints, which must outlast a power cut.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA cache_size = {-1024 * cache_mib}")
        connection.execute("PRAGMA journal_size_limit = 67108864")
    except BaseException:
        connection.close()
        raise
    return connection


def is_busy(error: sqlite3.Error) -> bool:
    """Whether the error means that another connection holds a lock."""
    return error_code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)


def error_code(error: sqlite3.Error) -> int:
    """Return SQLite's primary result code, or 0 if the error has none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _format_of(address: str, path: Path, uri: str, has_log: bool) -> int | None:
    """None for an empty database. Anything else that we cannot read is refused."""
    # SQLite takes a file of one byte for an empty database.
    if path.stat().st_size == 1:
        raise _not_an_index(address)
    # The last writer to close folds a leftover log into the file, so look as a reader.
    if (has_log or _has_foreign_journal(path)) and "?" not in uri:
        uri += "?mode=ro"
    with closing(sqlite3.connect(uri, uri=True, timeout=LOCK_TIMEOUT)) as connection:
        try:
            application, version, tables = connection.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master)"
                " FROM pragma_application_id, pragma_user_version"
            ).fetchone()
        except sqlite3.DatabaseError as error:
            if error_code(error) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_READONLY):
                raise _not_an_index(address) from None
            raise
    if (application, version, tables) == (0, 0, 0):
        return None
    if application != APPLICATION_ID:
        raise _not_an_index(address)
    check_format(address, version, FORMAT_VERSION, "a new file")
    return int(version)


def _has_foreign_journal(path: Path) -> bool:
    """An index has a rollback journal only while its first page is being written."""
    return Path(f"{path.resolve()}-journal").exists() and path.stat().st_size > 4096


def _write_tables(uri: str) -> int:
    deadline = time.monotonic() + LOCK_TIMEOUT
    connection = sqlite3.connect(uri, uri=True, timeout=LOCK_TIMEOUT, isolation_level=None)
    with closing(connection):
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                # This one statement does not wait for a lock by itself.
                if not is_busy(error) or time.monotonic() > deadline:
                    raise
                time.sleep(LOCK_POLL)
        return bring_up_to_date(connection)


def _not_an_index(address: str) -> StoreFormatError:
    return StoreFormatError(f"{address} is not a frameweave index; it has been left as it was")
