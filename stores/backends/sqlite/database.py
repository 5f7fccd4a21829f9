"""SQLite off the event loop: one writer and a few readers, each on a thread of its own."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Self, TypeVar, TypeVarTuple

import anyio

from frameweave.frames import InputError

from ...model.errors import SnapshotLostError, StoreFormatError, StoreUnavailableError, closed_error
from . import files
from .read_only import Edition, current_edition
from .worker import Worker

Args = TypeVarTuple("Args")
T = TypeVar("T")

READERS = 4
READER_CACHE_MIB = 64
WRITER_CACHE_MIB = 16
STEPS_BETWEEN_CHECKS = 20_000
"""SQLite instructions between checks for cancellation: about 1 ms. Each check takes the GIL."""


class ConnectionThread:
    """One connection and its thread. Jobs run in order, so a cancelled job ends before the next."""

    def __init__(self, address: str, location: files.Location, cache_mib: int) -> None:
        self.edition: Edition | None = None
        """What a connection without write permission is reading. Only jobs may look at it."""
        self._address = address
        self._cache_mib = cache_mib
        self._location = location
        self._log = files.LogTrimmer(location.path) if location.path else None
        self._thread = Worker("frameweave-sqlite")
        self._connection: sqlite3.Connection | None = None
        self._closed = False

    async def read(self, job: Callable[[sqlite3.Connection, *Args], T], *args: *Args) -> T:
        """Run `job` in a read transaction, which stays open until `end_read`."""

        def reading(connection: sqlite3.Connection) -> T:
            if not connection.in_transaction:
                connection.execute("BEGIN")
            return job(connection, *args)

        return await self._run(reading)

    async def read_once(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Run `job` in a read transaction of its own."""

        def reading(connection: sqlite3.Connection) -> T:
            try:
                connection.execute("BEGIN")
                return job(connection)
            finally:
                self._roll_back()

        return await self._run(reading)

    async def write(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Run `job` in a write transaction. An exception or a cancellation rolls it back."""

        def writing(connection: sqlite3.Connection) -> T:
            try:
                connection.execute("BEGIN IMMEDIATE")
                result = job(connection)
                self.check_stop()
                connection.execute("COMMIT")
                if self._log is not None:
                    self._log.trim(connection, self._should_stop)
                return result
            finally:
                self._roll_back()

        return await self._run(writing)

    async def _run(self, job: Callable[[sqlite3.Connection], T]) -> T:
        if self._closed:
            raise closed_error(self._address)
        return await self._thread.call(partial(self._attempt, job))

    def _attempt(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Wait for locks here and not inside SQLite, where a wait cannot be cancelled."""
        deadline = time.monotonic() + files.LOCK_TIMEOUT
        with translate_errors(self._address):
            while True:
                try:
                    return self._call(job) if self._location.writable else self._follow(job)
                except sqlite3.OperationalError as error:
                    give_up = self._should_stop() or time.monotonic() > deadline
                    if give_up or not files.is_busy(error):
                        raise
                    time.sleep(0.001)

    def _call(self, job: Callable[[sqlite3.Connection], T]) -> T:
        if self._connection is None:
            uri = (self.edition or self._location).uri
            self._connection = files.connect(uri, self._cache_mib)
        self._connection.set_progress_handler(self._should_stop, STEPS_BETWEEN_CHECKS)
        return job(self._connection)

    def _follow(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Run a job without write permission. A snapshot's first job starts over if it must."""
        assert self._location.path is not None
        first = self._connection is None or not self._connection.in_transaction
        edition = current_edition(self._location.path) if first else self.edition
        while edition is not None:
            if edition != self.edition:
                self._disconnect()
                self.edition = edition
            try:
                result = self._call(job)
                if not edition.was_overwritten():
                    return result
            except Exception:
                # A mixture of two editions can fail in any way, and so can a log that has gone.
                if edition == current_edition(edition.path):
                    raise
            edition = current_edition(edition.path) if first and not self._should_stop() else None
        raise SnapshotLostError(f"{self._address} changed while it was being read", True)

    def _should_stop(self) -> bool:
        return self._closed or self._thread.is_cancelled()

    def check_stop(self) -> None:
        """End a job that has been cancelled. SQLite notices only within a long statement."""
        if self._should_stop():
            raise closed_error(self._address)

    def _roll_back(self) -> None:
        if self._connection is not None and self._connection.in_transaction:
            self._connection.set_progress_handler(None, 0)
            self._connection.execute("ROLLBACK")

    def end_read(self) -> None:
        """End the read transaction, without waiting."""
        if not self._closed:
            self._thread.submit(self._roll_back)

    def close(self) -> asyncio.Future[None]:
        """Stop what is running. The future is done when the connection has closed."""
        self._closed = True
        closed = self._thread.call(self._disconnect)
        self._thread.stop()
        return closed

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


class SqliteDatabase:
    """An open index. Readers see the last commit, and neither wait for a writer nor hold it up.

    A job that is cancelled stops within moments. A cancelled write is whole or absent.

    Database failures are raised as `translate_errors` describes.
    """

    def __init__(self, address: str, location: files.Location) -> None:
        writer = ConnectionThread(address, location, WRITER_CACHE_MIB)
        self._sessions = [writer]
        self._writers: asyncio.LifoQueue[ConnectionThread] = asyncio.LifoQueue()
        self._writers.put_nowait(writer)
        # A database in memory is private to its one connection.
        self._readers = self._writers
        if address != files.MEMORY:
            # Last in, first out: a lone caller keeps to one warm cache, and starts one thread.
            self._readers = asyncio.LifoQueue()
            for _ in range(READERS):
                self._sessions.append(ConnectionThread(address, location, READER_CACHE_MIB))
                self._readers.put_nowait(self._sessions[-1])

    @classmethod
    async def open(cls, address: str, *, create: bool = True) -> Self:
        """Open or create the index. Raises as `files.locate` and `translate_errors` do."""
        with translate_errors(address):
            return cls(address, await asyncio.to_thread(files.locate, address, create=create))

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[ConnectionThread]:
        """Reserve a connection whose reads all see the same commit."""
        session = await self._readers.get()
        try:
            yield session
        finally:
            session.end_read()
            self._readers.put_nowait(session)

    async def read(self, job: Callable[[sqlite3.Connection, *Args], T], *args: *Args) -> T:
        """Run `job(connection, ...)` in one read transaction."""
        return await self.read_with_session(lambda _, connection: job(connection, *args))

    async def read_with_session(
        self, job: Callable[[ConnectionThread, sqlite3.Connection], T]
    ) -> T:
        """`read`, for a job that also needs the connection's `edition` or `check_stop`."""
        session = await self._readers.get()
        try:
            return await session.read_once(partial(job, session))
        finally:
            self._readers.put_nowait(session)

    async def write(self, job: Callable[[sqlite3.Connection, *Args], T], *args: *Args) -> T:
        """Run `job(connection, ...)` in one write transaction, which any exception undoes."""
        session = await self._writers.get()
        try:
            return await session.write(lambda connection: job(connection, *args))
        finally:
            self._writers.put_nowait(session)

    async def aclose(self) -> None:
        """Stop running jobs and close every connection, even if cancelled. Safe to repeat."""
        sessions, self._sessions = self._sessions, []
        if not sessions:
            return
        closing = asyncio.gather(*(each.close() for each in sessions))
        with anyio.CancelScope(shield=True):
            await asyncio.shield(closing)


@contextmanager
def translate_errors(address: str) -> Iterator[None]:
    """Turn failures of the file or disk into store errors. Bugs in our own SQL pass through.

    A damaged file raises `StoreFormatError`; an unreadable file or invalid text, `InputError`; and
    a closed, locked, full or read-only database, `StoreUnavailableError`.
    """
    try:
        yield
    except UnicodeEncodeError:
        raise InputError("text with half a surrogate pair is not Unicode text") from None
    except OSError as error:
        raise InputError(f"cannot open {address}: {error.strerror}") from error
    except sqlite3.Error as error:
        match files.error_code(error):
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                raise StoreFormatError(f"{address} is damaged: index into a new file") from error
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                # SQLite gives one code for both causes, and Python does not pass on the errno.
                advice = "check its permissions, and the limit on open files (ulimit -n)"
                raise InputError(f"cannot open {address}: {advice}") from error
            case sqlite3.SQLITE_BUSY:
                message = f"another process has been writing to {address} for too long"
                raise StoreUnavailableError(message, retryable=True) from error
            case sqlite3.SQLITE_INTERRUPT:
                raise closed_error(address) from error
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR | sqlite3.SQLITE_READONLY:
                raise StoreUnavailableError(f"cannot use {address}: {error}") from error
        raise
