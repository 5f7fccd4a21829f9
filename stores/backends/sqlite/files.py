"""Opening and making index files. Nothing is written to a file before it is known to be ours."""

import json
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from frameweave.frames import InputError

from ...model.errors import StoreFormatError, check_format
from .read_only import current_edition, log_size
from .schema import APPLICATION_ID, FORMAT_VERSION, bring_up_to_date

MEMORY = ":memory:"

LOCK_TIMEOUT = 60.0
"""Seconds to wait for another process's write."""
LOCK_POLL = 0.05

LOG_BYTES = 16 * 2**20
"""A write that leaves the write-ahead log larger than this empties it."""
LOG_WAIT = 2.0
"""Seconds for which that write waits for older reads to end."""


class Location(NamedTuple):
    """Where an index is. `path` is resolved, and None for an index in memory."""

    uri: str
    path: Path | None = None
    writable: bool = True


def locate(address: str, *, create: bool) -> Location:
    """Check what is at this address, make or upgrade the index if need be, and say where it is.

    Raises `StoreFormatError` for anything but an index of a known format, and `InputError` if the
    index is missing and cannot or may not be created.
    """
    if address == MEMORY:
        return Location("file::memory:")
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
    writable = not path.exists() or (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))
    if not writable:
        uri = current_edition(path).uri
    found = _format_of(address, path, uri, has_log) if path.exists() else None
    if found is None and not create:
        raise _not_an_index(address)
    if found is None or (found < FORMAT_VERSION and writable):
        check_format(address, _write_tables(uri), FORMAT_VERSION, "a new file")
    return Location(uri, path.resolve(), writable)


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


class LogTrimmer:
    """Bounds the write-ahead log.

    SQLite starts its log afresh only at a moment when no read is using it, and under steady
    searching there is none. A writer that pauses makes one, as new reads then skip the log.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._limit = LOG_BYTES

    def trim(self, connection: sqlite3.Connection, stopped: Callable[[], bool]) -> None:
        """Call this after a commit."""
        if (size := log_size(self._path)) <= LOG_BYTES:
            self._limit = LOG_BYTES
        if size <= self._limit:
            return
        deadline = time.monotonic() + LOG_WAIT
        # The commit has succeeded, and must not be reported as failed.
        with suppress(sqlite3.OperationalError):
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if stopped() or time.monotonic() > deadline:
                    # One long read must not delay every write.
                    self._limit = size + LOG_BYTES
                    return
                time.sleep(0.001)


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
