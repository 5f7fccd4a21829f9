"""One conversation as this process sees it: the store's record, and any turn that runs here."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from time import monotonic
from typing import cast

from msgspec.structs import replace

from frameweave.frames import Frame
from frameweave.stores.backends.journal_protocol import END, Head, Page, Query

from .entries import Began, Entry, Resumed, frames_of, from_row
from .lease import Key
from .reader import PAGE_ROWS, Spoken, history_query
from .runner import POLL, Runner, RunningTurn
from .state import TurnState
from .values import Status, Turn


class View:
    """Reads a conversation. `runner` gives the open `Conversations`, and raises if none is."""

    def __init__(self, runner: Callable[[], Runner], key: Key) -> None:
        self.key = key
        self._runner = runner

    @property
    def runner(self) -> Runner:
        """Asked for at each use, so that no loop outlives its `Conversations`."""
        return self._runner()

    @property
    def local_run(self) -> RunningTurn | None:
        """The turn that this process is running, if it is."""
        return self.runner.running.get(self.key)

    async def look(self, query: Query | None = None) -> tuple[Page, Status]:
        """Read a page, and tell the conversation's status. An empty one counts as done."""
        while True:
            page = await self.runner.reader.page(query or Query(*self.key))
            head, run = page.head, self.local_run
            if run is not None and not run.claimed:
                await run.claim_settled.wait()
            elif head is None:
                return page, "done"
            elif run is not None and (head.status, head.turn) == ("running", run.log.lease.turn):
                return page, "running"  # It is not abandoned, even if its lease is late.
            elif head.expired:
                await self.runner.backend.delete(*self.key, head.version)
            elif head.status == "running" and head.lease_left <= 0:
                return page, "abandoned"
            else:
                return page, cast(Status, head.status)

    async def entry(self, position: int) -> Entry:
        """The entry at a position. Raises `CallError` if the conversation has been deleted."""
        return await self.runner.reader.entry(self.key, position)

    async def state(self, began: int, head: Head) -> TurnState:
        """The turn whose `Began` is at `began`, as of `head`. Raises as `entry` does."""
        return await self.runner.reader.turn(self.key, began, head.position)

    async def outcome(self, began: int, head: Head, status: Status) -> Turn:
        """That turn as its sender gets it, in a conversation of this status."""
        return (await self.state(began, head)).outcome(status)

    async def turn(self, id: str | None) -> Turn | None:
        """The turn that was sent or resumed under this id, or else the last."""
        page, status = await self.look(Query(*self.key, ref=id))
        if page.head is None or (began := page.found if id else page.head.turn) is None:
            return None
        if id and isinstance(entry := await self.entry(began), Resumed):
            began = entry.began
        return await self.outcome(began, page.head, status)

    async def history(self, limit: int, before: int) -> list[Spoken]:
        """The whole turns that hold the newest `limit` messages before a position."""
        last = before - 1
        if before < END:
            page, _ = await self.look(Query(*self.key, after=last, before=before + 1, limit=1))
            if page.rows and isinstance(entry := from_row(page.rows[0]), Began):
                last = entry.follows
        page, _ = await self.look(replace(history_query(self.key, limit), before=last + 1))
        return await self.runner.reader.history(self.key, last, limit, page)

    async def follow(self, after: int, forever: bool) -> AsyncGenerator[Frame, None]:
        """Yield frames from memory while a turn here has them, and otherwise from the store."""
        while (entries := await self._entries_after(after, forever)) is not None:
            for position, entry in entries:
                for frame in frames_of(entry, position, self.key[1]):
                    if frame.metadata["position"] > after:
                        yield frame
                after = position

    async def _entries_after(self, after: int, forever: bool) -> list[tuple[int, Entry]] | None:
        """Wait for the next entries. None means that there will be no more."""
        while True:
            if (run := self.local_run) is not None:
                if live := run.log.lease.entries_after(after):
                    return live
                if live is not None:
                    await run.log.lease.changed()
                    continue
            page, status = await self.look(Query(*self.key, after=after, limit=PAGE_ROWS))
            if page.rows:
                return [(row.position, self.runner.reader.decode(row)) for row in page.rows]
            # A follower can be ahead of the store only in a turn that has not ended.
            last = page.head.position if page.head else 0
            deleted = after > last and status not in ("running", "abandoned")
            if deleted or (status != "running" and not forever):
                return None
            await next_poll()


async def next_poll() -> None:
    """Sleep until a moment that all who poll share, so that one read of the store serves them."""
    await asyncio.sleep(POLL / 2 - monotonic() % (POLL / 2))
