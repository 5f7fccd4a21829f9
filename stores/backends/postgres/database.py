"""A pool of connections, each used for one transaction at a time.

psycopg's own pool connects in the background and backs off. Its callers would wait out a timeout
without learning why the server is away, and go on waiting after it is back.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from itertools import starmap
from typing import Any, TypeVar

import anyio
import psycopg

from ...model.errors import closed_error
from .connecting import PgConnection, Server
from .encoding import copy_data, parameter

T = TypeVar("T")

CONNECTIONS = 8
LOCK_TIMEOUT = 60.0
"""Seconds to wait for another process's write, and for which a silent writer keeps its locks."""
CANCEL_TIMEOUT = 2.0
"""Seconds for the server to confirm that a statement has stopped."""
ROWS_AT_ONCE = 2000


class Transaction:
    """Runs each statement in its own task, so that it can be cancelled cleanly.

    psycopg needs to await in order to cancel a query, which a cancelled scope does not allow.
    """

    def __init__(self, connection: PgConnection, name: str) -> None:
        self.connection = connection
        self._name = name
        self._running: asyncio.Task[Any] | None = None
        self._stopped = False

    async def execute(self, query: str, *values: object) -> int:
        """Return the number of rows changed. With no values, there may be several statements."""
        bound = list(map(parameter, values)) or None
        return (await self._run(self.connection.execute(query, bound))).rowcount

    async def fetch(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        """Run a query and return all its rows."""
        return await self.fetch_as(lambda *row: row, query, *values)

    async def fetch_as(self, make: Callable[..., T], query: str, *values: object) -> list[T]:
        """Return `make(*row)` for each row, yielding to the event loop between batches."""
        bound = list(map(parameter, values))
        cursor = await self._run(self.connection.execute(query, bound, binary=True))
        found: list[T] = []
        while True:
            found += starmap(make, await cursor.fetchmany(ROWS_AT_ONCE))
            if len(found) >= cursor.rowcount:
                return found
            await asyncio.sleep(0)

    async def copy(self, table: str, rows: Iterable[Iterable[object]]) -> None:
        """Add rows. They are read and encoded in a thread."""
        if data := await asyncio.to_thread(copy_data, rows):
            await self._run(self._copy(table, data))

    async def _copy(self, table: str, data: bytes) -> None:
        async with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            await copy.write(data)

    async def _run(self, statement: Coroutine[Any, Any, T]) -> T:
        running = asyncio.create_task(statement)
        self._running = running
        if self._stopped:
            running.cancel()
        await asyncio.wait([running])
        if running.cancelled():
            raise closed_error(self._name)
        return running.result()

    async def abandon(self) -> None:
        """Cancel the statement on the server, and disconnect, which undoes the transaction."""
        self._stopped = True
        try:
            if self._running is not None:
                await self._stop(self._running)
        finally:
            await self.connection.close()

    async def _stop(self, running: asyncio.Task[Any]) -> None:
        running.cancel()
        with suppress(TimeoutError, psycopg.Error):
            async with asyncio.timeout(CANCEL_TIMEOUT):
                # The server ignores a request to cancel that overtakes its statement.
                while (await asyncio.wait([running], timeout=0.2))[1]:
                    await self.connection.cancel_safe()
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)


class PostgresPool:
    """Opens connections on demand, up to `CONNECTIONS`. Further callers wait.

    No setting outlasts a transaction, so that a pooler may sit in front of the server.
    """

    def __init__(self, address: str) -> None:
        self.server = Server(address)
        self.search_path: str | None = None
        self._slots = asyncio.Semaphore(CONNECTIONS)
        self._idle: list[PgConnection] = []
        self._in_use: set[Transaction] = set()
        self._abandoning: set[asyncio.Task[None]] = set()
        self._closed = False

    def read(self) -> AbstractAsyncContextManager[Transaction]:
        """A transaction whose reads all see the same moment."""
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def write(self) -> AbstractAsyncContextManager[Transaction]:
        """A transaction that any exception undoes. Each statement sees the latest commits."""
        return self._transaction(
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f"SET LOCAL idle_in_transaction_session_timeout = {LOCK_TIMEOUT * 1000:.0f}"
        )

    async def run_alone(self, query: str, *values: object) -> list[tuple[Any, ...]]:
        """Run one statement as its own transaction, in one round trip, and return its rows.

        It must name the schema of its tables, and be safe to run twice.
        """
        with self.server.translate_errors():
            transaction, rows = await self._first(lambda new: new.fetch(query, *values))
        self._release(transaction)
        return rows

    async def _first(
        self, statement: Callable[[Transaction], Awaitable[T]]
    ) -> tuple[Transaction, T]:
        """Acquire a connection, and run the first statement on it."""
        while True:
            transaction, reused = await self._acquire()
            try:
                return transaction, await statement(transaction)
            except BaseException as error:
                await self._abandon(transaction)
                # The server may have restarted while this connection lay idle.
                if not (reused and isinstance(error, psycopg.Error)):
                    raise

    @asynccontextmanager
    async def _transaction(self, begin: str) -> AsyncIterator[Transaction]:
        # Compiling a large filter takes far longer than running it.
        begin += f"; SET LOCAL jit = off; SET LOCAL lock_timeout = {LOCK_TIMEOUT * 1000:.0f}"
        if self.search_path is not None:
            begin += f"; SET LOCAL search_path = {self.search_path}"
        with self.server.translate_errors():
            transaction, _ = await self._first(lambda new: new.execute(begin))
            try:
                yield transaction
                await transaction.execute("COMMIT")
            except BaseException:
                await self._abandon(transaction)
                raise
            self._release(transaction)

    async def _acquire(self) -> tuple[Transaction, bool]:
        await self._slots.acquire()
        try:
            reused = bool(self._idle)
            if not self._closed:
                connection = self._idle.pop() if reused else await self.server.connect()
                if self._closed:
                    await connection.close()
            if self._closed:
                raise closed_error(self.server.name)
        except BaseException:
            self._slots.release()
            raise
        transaction = Transaction(connection, self.server.name)
        self._in_use.add(transaction)
        return transaction, reused

    def _release(self, transaction: Transaction) -> None:
        if transaction in self._in_use:
            self._in_use.remove(transaction)
            self._idle.append(transaction.connection)
            self._slots.release()

    async def _abandon(self, *transactions: Transaction) -> None:
        """The work is done in tasks, so it goes on even if the caller is cancelled once more."""
        tasks = []
        for transaction in self._in_use.intersection(transactions):
            self._in_use.remove(transaction)
            tasks.append(task := asyncio.create_task(transaction.abandon()))
            self._abandoning.add(task)
            task.add_done_callback(self._abandoning.discard)
            task.add_done_callback(lambda _: self._slots.release())
        await _wait_shielded(tasks)

    async def aclose(self) -> None:
        """Close every connection, and roll back the transactions in progress."""
        self._closed = True
        while self._idle:
            await self._idle.pop().close()
        await self._abandon(*self._in_use)
        await _wait_shielded(self._abandoning)


async def _wait_shielded(tasks: Collection[asyncio.Task[None]]) -> None:
    if tasks:
        with anyio.CancelScope(shield=True):
            await asyncio.wait(tasks)
