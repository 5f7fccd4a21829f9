"""Writing a journal: one process's hold on a conversation, and the commit that all holds share.

Every write expects the version that the holder's last write left. Whoever takes a conversation over
changes that version, so the old holder can commit nothing, whatever its clock says.
"""

import asyncio
from collections import deque
from contextvars import Context
from itertools import takewhile
from time import monotonic

from frameweave.frames import EncodeError, new_id
from frameweave.stores import StoreUnavailableError
from frameweave.stores.backends.journal_protocol import Change, Head, JournalBackend, Row

from .entries import Entry, Reported, Streamed, to_row, width

Key = tuple[str, str]
"""A tenant and a conversation's id."""

MAX_UNWRITTEN = 4096
"""Deltas and progress that may wait for a write before their sender has to wait too."""
GAP = 10_000
"""Positions skipped on taking over, since a follower may have seen some that were never written."""
RECENT = 256
"""Entries kept for followers in this process. One that is further behind reads the store."""
BATCH_BYTES = 8 * 2**20
RETRY_PAUSE = 0.1


class LeaseLostError(Exception):
    """Another process has changed the conversation."""


class Lease:
    """Appends to one conversation. Its first commit takes the lease, if `head` is still current."""

    def __init__(self, writer: "GroupCommit", key: Key, head: Head | None) -> None:
        self.key = key
        self.status = "running"
        self.seconds = writer.lease
        self.turn, self.agent = (head.turn, head.agent) if head else (0, None)
        self.position = head.position if head else 0
        self.failure: Exception | None = None
        """Why nothing more can be committed."""
        self._writer = writer
        self._version = head.version if head else None
        self._renewed = monotonic()
        self._rows: list[Row] = []
        self._streamed: list[tuple[int, Streamed | Reported]] = []
        self._unwritten = 0
        self._waiting: list[asyncio.Future[None]] = []
        self._writing: list[asyncio.Future[None]] = []
        self._recent: deque[tuple[int, Entry]] = deque(maxlen=RECENT)
        self._forgotten = self._visible = self._committed = self._must_commit = self.position
        self._changed: asyncio.Event | None = None

    def add(self, entry: Entry) -> None:
        """Append an entry, which nobody sees until it is committed. Raises as `to_row` does."""
        row = to_row(entry, self.position + width(entry))
        self.position = self._must_commit = row.position
        self._rows.append(row)
        self._remember(entry)

    def stream(self, entry: Streamed | Reported) -> bool:
        """Append one frame, which followers here see at once. Return whether to `commit` now."""
        self.position += 1
        self._streamed.append((self.position, entry))
        self._unwritten += 1
        self._remember(entry)
        self._show()
        return self._unwritten >= MAX_UNWRITTEN

    async def commit(self) -> None:
        """Wait until all that has been appended is durable.

        Raises `LeaseLostError`, or the store's error, now and on every later call.
        """
        if self.failure is None:
            self._waiting.append(written := asyncio.get_running_loop().create_future())
            self._writer.request(self)
            await written
        if self.failure is not None:
            raise self.failure

    def keep_alive(self, now: float) -> None:
        """Have waiting entries written, and the lease renewed once a third of it has passed."""
        due = self._rows or self._streamed or now - self._renewed > self.seconds / 3
        if due and self.status == "running" and self.seconds and self.failure is None:
            self._writer.request(self)

    def take_change(self, keep: float | None) -> Change:
        """The next write. `confirm` or `fail` must follow before another is taken."""
        rows, self._rows = self._rows, []
        rows += _stream_rows(self._streamed)
        self._streamed = []
        self._writing, self._waiting = self._waiting, []
        self._renewed = monotonic()
        seconds = self.seconds if self.status == "running" else 0
        head = self.status, self.position, self.turn, self.agent
        keep = None if keep is None else keep + seconds
        tenant, chat = self.key
        return Change(tenant, chat, self._version, new_id(), *head, seconds, keep, rows)

    def confirm(self, change: Change) -> None:
        """Record that the change has been committed."""
        self._version, self._committed = change.version, change.position
        self._unwritten = len(self._streamed)
        self._show()
        _wake(self._writing)

    def fail(self, failure: Exception) -> None:
        """Fail every commit from now on."""
        self.failure = failure
        _wake(self._writing + self._waiting)

    def entries_after(self, position: int) -> list[tuple[int, Entry]] | None:
        """What a follower at `position` may see next, or None if only the store has it."""
        if position < self._forgotten:
            return None
        newer = takewhile(lambda item: item[0] > position, reversed(self._recent))
        return [item for item in newer if item[0] <= self._visible][::-1]

    async def changed(self) -> None:
        """Wait until there may be more to see, or for `wake_followers`."""
        self._changed = self._changed or asyncio.Event()
        await self._changed.wait()

    def wake_followers(self) -> None:
        """End every wait in `changed`."""
        if self._changed is not None:
            self._changed.set()
            self._changed = None

    def _remember(self, entry: Entry) -> None:
        if len(self._recent) == RECENT:
            self._forgotten = self._recent[0][0]
        self._recent.append((self.position, entry))

    def _show(self) -> None:
        """Deltas may run ahead of the store, but never past an entry that awaits its commit."""
        caught_up = self._must_commit <= self._committed
        self._visible = self.position if caught_up else max(self._visible, self._committed)
        self.wake_followers()


def _wake(waiters: list[asyncio.Future[None]]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)


def _stream_rows(streamed: list[tuple[int, Streamed | Reported]]) -> list[Row]:
    """Deltas that follow one another share a row."""
    merged: list[tuple[int, Streamed | Reported]] = []
    for position, entry in streamed:
        if isinstance(entry, Streamed):
            pieces: list[str] = []
            match merged[-1:]:
                case [(end, Streamed(kind=entry.kind) as last)] if end == position - 1:
                    pieces = last.pieces
                    merged.pop()
            pieces += entry.pieces
            entry = Streamed(entry.turn, entry.path, pieces, entry.kind)
        merged.append((position, entry))
    return [to_row(entry, position) for position, entry in merged]


class GroupCommit:
    """Writes for all leases, a transaction at a time. What arrives during one shares the next."""

    def __init__(self, backend: JournalBackend, lease: float, retention: float | None) -> None:
        self.lease = lease
        self._backend = backend
        self._retention = retention
        self._requested: dict[Lease, None] = {}
        self._task: asyncio.Task[None] | None = None

    def request(self, lease: Lease) -> None:
        """Include this lease in the next transaction."""
        self._requested[lease] = None
        if self._task is None or self._task.done():
            # It serves all turns, and must not keep alive the variables of the one that began it.
            self._task = asyncio.create_task(
                self._drain(), name="frameweave:commit", context=Context()
            )

    async def aclose(self) -> None:
        """Abandon any write that is still in flight."""
        if self._task is not None:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _drain(self) -> None:
        while self._requested:
            batch = self._take_batch()
            applied: set[str] = set()
            failure: Exception | None = None
            try:
                applied = await self._write(list(batch.values()))
            except Exception as error:
                failure = error
            except asyncio.CancelledError:
                failure = StoreUnavailableError("the write was cancelled")
                while self._requested:
                    self._requested.popitem()[0].fail(failure)
                raise
            finally:
                for lease, change in batch.items():
                    if change.version in applied:
                        lease.confirm(change)
                    else:
                        lease.fail(failure or LeaseLostError())

    def _take_batch(self) -> dict[Lease, Change]:
        batch, size = {}, 0
        for lease in list(self._requested):
            del self._requested[lease]
            if lease.failure is not None:
                continue
            try:
                batch[lease] = change = lease.take_change(self._retention)
            except EncodeError as error:
                lease.fail(error)
                continue
            if (size := size + sum(len(row.data) for row in change.rows)) > BATCH_BYTES:
                break
        return batch

    async def _write(self, changes: list[Change]) -> set[str]:
        """Retry for as long as a lease lasts, so that a database's restart ends no turn."""
        deadline = monotonic() + self.lease
        while changes:
            try:
                return await self._backend.write(changes)
            except StoreUnavailableError as error:
                if not error.retryable or monotonic() > deadline:
                    raise
            await asyncio.sleep(RETRY_PAUSE)
        return set()
