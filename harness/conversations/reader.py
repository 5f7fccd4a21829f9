"""Reading a journal: a page, a turn, or the history that a turn starts from."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from contextvars import Context

from msgspec.structs import replace

from frameweave.combinators import History
from frameweave.frames import CallError, InputError, Message
from frameweave.stores import StoreUnavailableError
from frameweave.stores.backends.journal_protocol import JournalBackend, Page, Query, Row

from .entries import HISTORY, Began, Completed, Ended, Entry, Said, from_row, message_of
from .lease import Key
from .state import TurnState

PAGE_ROWS = 256
QUERIES_AT_ONCE = 256
HISTORY_BYTES = 64 * 2**20
"""Once this much of the history has been loaded, no earlier turn is."""

Spoken = tuple[int, Began | Completed | Said]
ParseOutput = Callable[[str | None, str], object]
"""Takes the name of the agent that gave an answer, and its text."""


class Reader:
    """Reads for all conversations. Queries that arrive during one read share the next."""

    def __init__(self, backend: JournalBackend, parse_output: ParseOutput) -> None:
        self._parse_output = parse_output
        self._backend = backend
        self._waiting: list[tuple[Query, asyncio.Future[Page]]] = []
        self._task: asyncio.Task[None] | None = None

    async def page(self, query: Query) -> Page:
        """Answer one query. Raises the store's errors."""
        answer: asyncio.Future[Page] = asyncio.Future()
        self._waiting.append((query, answer))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(
                self._drain(), name="frameweave:read", context=Context()
            )
        return await answer

    async def aclose(self) -> None:
        """Fail the reads that are still in flight."""
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])
        _fail(self._waiting, StoreUnavailableError("the read was cancelled"))

    async def _drain(self) -> None:
        while batch := self._waiting[:QUERIES_AT_ONCE]:
            try:
                pages = await self._backend.read([query for query, _ in batch])
            except Exception as error:
                _fail(batch, error)
            else:
                for (_, answer), page in zip(batch, pages, strict=True):
                    if not answer.done():
                        answer.set_result(page)
            del self._waiting[: len(batch)]

    def decode(self, row: Row) -> Entry:
        """A row's entry. An output gets its type back, or stays JSON data if that has changed."""
        entry = from_row(row)
        if isinstance(entry, Ended) and entry.outcome.status == "done":
            with suppress(InputError):
                if (output := self._parse_output(entry.agent, entry.outcome.content)) is not None:
                    return replace(entry, outcome=replace(entry.outcome, output=output))
        return entry

    async def entry(self, key: Key, position: int) -> Entry:
        """The entry at a position. Raises `CallError` if the conversation has been deleted."""
        page = await self.page(Query(*key, after=position - 1, before=position + 1, limit=1))
        if not page.rows:
            raise deleted_error()
        return from_row(page.rows[0])

    async def turn(self, key: Key, began: int, last: int) -> TurnState:
        """The turn whose `Began` is at `began`, as of the position `last`. Raises as `entry`."""
        state = None
        async for position, entry in self._forwards(key, began - 1, last):
            if isinstance(entry, Began):
                if state is not None:
                    break
                state = TurnState(entry, position)
            elif state is not None:
                state.apply(entry)
        if state is None:
            raise deleted_error()
        return state

    async def _forwards(self, key: Key, after: int, last: int) -> AsyncIterator[tuple[int, Entry]]:
        while after < last:
            page = await self.page(Query(*key, after=after, before=last + 1, limit=PAGE_ROWS))
            if not page.rows:
                raise deleted_error()
            for row in page.rows:
                yield row.position, self.decode(row)
            after = page.rows[-1].position

    async def history(
        self, key: Key, last: int, limit: int, first: Page | None = None
    ) -> list[Spoken]:
        """The whole turns that hold the newest `limit` messages up to the position `last`.

        Turns that an edit has replaced are skipped. `first` is a `history_query` already answered.
        """
        found: list[Spoken] = []
        size = 0
        async with aclosing(self._backwards(key, last, limit, first)) as pages:
            async for page in pages:
                for row, entry in page:
                    found.append((row.position, entry))
                    size += len(row.data)
                    if isinstance(entry, Began) and (len(found) >= limit or size >= HISTORY_BYTES):
                        return found[::-1]
        return found[::-1]

    async def turn_after(self, key: Key, follows: int, last: int) -> Began | None:
        """The turn that comes after the position `follows`, in the history that ends at `last`."""
        async with aclosing(self._backwards(key, last, 1)) as pages:
            async for page in pages:
                for _, entry in page:
                    if isinstance(entry, Began) and entry.follows <= follows:
                        return entry if entry.follows == follows else None
        return None

    async def _backwards(
        self, key: Key, last: int, limit: int, first: Page | None = None
    ) -> AsyncGenerator[list[tuple[Row, Began | Completed | Said]], None]:
        """Pages of the history, newest first, without the turns that have been replaced."""
        while last > 0:
            page = first or await self.page(replace(history_query(key, limit), before=last + 1))
            first, kept = None, []
            if not page.rows:
                return
            for row in page.rows:
                if row.position <= last:
                    entry = from_row(row)
                    assert isinstance(entry, Began | Completed | Said)
                    kept.append((row, entry))
                    last = entry.follows if isinstance(entry, Began) else row.position - 1
            yield kept


def history_query(key: Key, limit: int, ref: str | None = None) -> Query:
    """Asks for a few more rows than `limit`, to reach the start of a turn in one read."""
    rows = min(limit + 16, 4 * PAGE_ROWS)
    return Query(*key, level=HISTORY, limit=rows, newest_first=True, ref=ref)


def messages_of(history: list[Spoken], limit: int) -> tuple[Message, ...]:
    """Valid input for a model, with each result after its call."""
    return History((message_of(entry) for _, entry in history), limit=limit).messages


def deleted_error() -> CallError:
    """The error for a conversation that vanishes while a call is using it."""
    return CallError("not_found", "the conversation has been deleted")


def _fail(waiting: list[tuple[Query, asyncio.Future[Page]]], error: Exception) -> None:
    for _, answer in waiting:
        if not answer.done():
            answer.set_exception(error)
