"""`Conversations` and `Chat`: what users hold."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Self, cast, get_args

import anyio
from msgspec.structs import replace

from frameweave.combinators import Topology
from frameweave.frames import (
    CallError,
    Frame,
    InputError,
    Media,
    Message,
    Step,
    UsageError,
    WrongTypeError,
    new_id,
)
from frameweave.frames.checks import check_choice, check_count, check_seconds
from frameweave.stores import Store
from frameweave.stores.backends.journal_protocol import END, Head, Page, Query
from frameweave.stores.core.store import journal_of
from frameweave.stores.memory.records import check_ttl

from ..agent import Agent
from .entries import Began, Resumed, frames_of, from_row, to_json
from .reader import PAGE_ROWS, Spoken, deleted_error, history_query, messages_of
from .runner import POLL, Runner, RunningTurn, Settings, closed_error
from .state import TurnState
from .values import ChatInfo, Status, Turn

MAX_ID_BYTES = 512
MAX_LISTED = 10_000

_REFUSALS = {
    "running": ("busy", "a turn is running: wait for it, or interrupt it", True),
    "paused": ("paused", "a turn is waiting for approval: resume it, or interrupt it", False),
    "abandoned": ("abandoned", "the last turn was abandoned: resume it, or interrupt it", False),
}


class Conversations:
    """An agent's conversations, kept in a store. Any number of processes may share them.

    Raises `WrongTypeError` or `UsageError` for an invalid argument, or a store whose backend
    keeps no journal.

    Args:
        lease: seconds after which the turns of a process that has died or frozen can be resumed.
        retention: seconds after its last change at which a conversation is deleted.
        history: the most earlier messages that a turn loads.
        approval_timeout: seconds after which an unanswered approval counts as denied.
        max_turns_per_tenant: how many turns of one tenant this process runs at once.
    """

    def __init__(
        self,
        agent: Agent,
        store: Store,
        *,
        lease: float = 30,
        retention: float | None = None,
        history: int = 200,
        approval_timeout: float | None = None,
        max_turns_per_tenant: int | None = None,
    ) -> None:
        if not isinstance(agent, Agent):
            raise WrongTypeError(f"agent must be an Agent, not {type(agent).__name__}")
        if not isinstance(store, Store):
            raise WrongTypeError(f"store must come from open_store, not be {type(store).__name__}")
        if max_turns_per_tenant is not None:
            check_count("max_turns_per_tenant", max_turns_per_tenant)
        self._agent = agent
        self._backend = journal_of(store)
        self._settings = Settings(
            check_ttl("lease", lease),
            None if retention is None else check_ttl("retention", retention),
            check_count("history", history),
            None if approval_timeout is None else check_ttl("approval_timeout", approval_timeout),
            max_turns_per_tenant,
        )
        self._opened: Runner | None = None

    @asynccontextmanager
    async def open(self, *, drain: float = 0) -> AsyncIterator[Self]:
        """Open the agent for the length of an `async with` block, which gives this object.

        When the block ends, turns get `drain` seconds to finish. The rest are stopped and their
        leases given up, so another process can resume them at once.

        Raises `UsageError` if it is open already, and what opening the agent raises.
        """
        check_seconds("drain", drain, zero=True)
        async with self._agent.open() as connection:
            if self._opened is not None:
                raise UsageError("these conversations are open already")
            self._opened = runner = Runner(connection, self._backend, self._settings)
            try:
                yield self
            finally:
                try:
                    with anyio.CancelScope(shield=True):
                        await runner.aclose(drain)
                finally:
                    self._opened = None

    def get(self, id: str, *, tenant: str = "default") -> "Chat":
        """The tenant's conversation with this id. It reads nothing, and an unknown one is empty.

        Raises `InputError` or `WrongTypeError` for an id or tenant that is not a short text.
        """
        return Chat(self, _check_id("id", id), _check_id("tenant", tenant))

    async def list(
        self,
        *,
        status: Status | None = None,
        tenant: str | None = None,
        after: ChatInfo | None = None,
        limit: int = 1000,
    ) -> list[ChatInfo]:
        """List conversations by tenant and id. With no `tenant`, those of all tenants are listed.

        For the next page, pass the last of this one as `after`.

        Raises `UsageError` for an unknown status or a `limit` out of range.
        """
        if status is not None:
            check_choice("status", status, get_args(Status))
        if tenant is not None:
            _check_id("tenant", tenant)
        if not isinstance(after, ChatInfo | None):
            raise WrongTypeError(f"after must be a ChatInfo, not {type(after).__name__}")
        if check_count("limit", limit) > MAX_LISTED:
            raise UsageError(f"limit must be at most {MAX_LISTED:,}, not {limit:,}")
        start = (after.tenant, after.id) if after else (tenant or "", "")
        return [
            ChatInfo(
                row.chat,
                row.tenant,
                cast(Status, row.status),
                datetime.fromtimestamp(row.updated_at, UTC),
            )
            for row in await self._runner.backend.listing(tenant, status, start, limit)
        ]

    def scan(self) -> Topology:
        """Describe the agent and the calls of the turns that are running here."""
        return self._runner.connection.scan()

    @property
    def _runner(self) -> Runner:
        if self._opened is None:
            raise closed_error()
        return self._opened


class Chat:
    """One conversation, from `Conversations.get`. It holds no state, so make one when you need it.

    Every method raises `StoreUnavailableError` if the database cannot be used, `CallError` with the
    code `closed` once the `Conversations` is, and `InputError`, `UsageError` or `WrongTypeError`
    for an invalid argument.
    """

    def __init__(self, conversations: Conversations, id: str, tenant: str) -> None:
        self.id = id
        self.tenant = tenant
        self._key = tenant, id
        self._conversations = conversations

    def __repr__(self) -> str:
        return f"Chat({self.id!r}, tenant={self.tenant!r})"

    async def send(
        self,
        *parts: str | Media,
        context: object = None,
        id: str | None = None,
        replaces: str | None = None,
        wait: bool = True,
    ) -> Turn:
        """Store a user's message, run the agent, and return the turn once it ends or pauses.

        Cancelling this does not stop a turn that has begun.

        Args:
            context: what tools get as `call.context`. It is never stored.
            id: names the message and its turn. Sending it again begins nothing, and gives that
                turn, which is resumed if it was abandoned.
            replaces: the id of a message to edit. Its turn and all later ones leave the history.
            wait: if false, return as soon as the turn has begun, and `follow` it.

        Raises:
            CallError: `busy`, `paused` or `abandoned` if the last turn is not over; `busy` if the
                tenant runs too many; `conflict` if `id` was used for something else; `not_found`
                if `replaces` is unknown. Nothing has been stored.
            EncodeError: the message is too large.
        """
        message = _user_message(parts)
        return await self._send(message, context, id, replaces, wait)

    async def regenerate(
        self,
        message_id: str | None = None,
        *,
        context: object = None,
        id: str | None = None,
        wait: bool = True,
    ) -> Turn:
        """Replace the turn that has this message, by default the last, with a new attempt at it.

        It is a new turn, so its tools run again. Otherwise this is `send` with `replaces`.
        """
        return await self._send(None, context, id, message_id, wait)

    async def resume(
        self,
        *,
        approve: Mapping[str, bool] | None = None,
        context: object = None,
        id: str | None = None,
        wait: bool = True,
    ) -> Turn:
        """Go on with the last turn, and return it once it ends or pauses.

        While another process holds it, this waits for the turn to end or the lease to lapse. If
        there is nothing to do, the turn is returned as it is.

        Args:
            approve: True or False for any of `turn.approvals`, by `call_id`. The rest stay pending.
            id: names this request, so that repeating it gives the same `Turn.position`.
            wait: if false, return as soon as the turn is running, here or elsewhere.

        Raises:
            CallError: `not_found` for an empty conversation or an unknown approval; `conflict` if
                one was answered the other way; `busy` if the tenant runs too many turns. None of
                the answers has been stored.
        """
        approve = {} if approve is None else approve
        if not isinstance(approve, Mapping) or not all(
            isinstance(call_id, str) and isinstance(answer, bool)
            for call_id, answer in approve.items()
        ):
            raise WrongTypeError("approve must map each call_id to True or False")
        if id is not None:
            _check_id("id", id)
        return await self._carry_on(None, approve, context, id, wait)

    async def interrupt(self) -> Turn | None:
        """End the turn that is running in any process, paused or abandoned, and return it.

        It is None if there is no such turn. One that finishes first keeps its own status.
        """
        began = None
        while True:
            page, status = await self._look(Query(*self._key))
            if (head := page.head) is None or (began is None and status not in _REFUSALS):
                return None
            began = began or head.turn
            if head.turn != began or status not in _REFUSALS:
                return (await self._load(began, head)).outcome(status)
            if status != "running":
                run = await self._runner.end(self._key, head, await self._load(began, head))
            elif run := self._runner.running.get(self._key):
                self._runner.interrupt(run)
            else:
                if not head.interrupt:
                    await self._runner.backend.request_interrupt(*self._key, began)
                await asyncio.sleep(POLL / 2)
            if run is not None:
                await run.wait()

    async def delete(self) -> bool:
        """Interrupt any running turn and remove the conversation. Return whether it existed."""
        while True:
            page, status = await self._look(Query(*self._key))
            if page.head is None:
                return False
            if status == "running":
                await self.interrupt()
            elif await self._runner.backend.delete(*self._key, page.head.version):
                return True

    async def turn(self, id: str | None = None) -> Turn | None:
        """The turn with this id, or else the last, as it stands. None if there is none."""
        ref = None if id is None else _check_id("id", id)
        page, status = await self._look(Query(*self._key, ref=ref))
        if page.head is None or (began := page.found if ref else page.head.turn) is None:
            return None
        if ref and isinstance(entry := await self._runner.reader.entry(self._key, began), Resumed):
            began = entry.began
        return (await self._load(began, page.head)).outcome(status)

    async def messages(self, *, limit: int = 1000) -> tuple[Message, ...]:
        """The newest `limit` messages, oldest first, as a `History` would hold them."""
        return messages_of(await self._history(limit, END - 1), limit)

    async def transcript(self, *, limit: int = 1000, before: int | None = None) -> list[Step]:
        """The whole turns that hold the newest `limit` messages, as `follow` gave those messages.

        Each `Step` has the message's `id`, the turn's id as its `call_id`, and its position. For
        earlier turns, pass the position of the first as `before`.
        """
        last = END - 1
        if before is not None:
            entry = await self._runner.reader.entry(self._key, _check_position("before", before))
            last = entry.follows if isinstance(entry, Began) else before - 1
        history = await self._history(limit, last)
        return [cast(Step, frames_of(entry, position, self.id)[-1]) for position, entry in history]

    async def follow(self, *, after: int = 0, forever: bool = False) -> AsyncIterator[Frame]:
        """Yield what happened after a position, and then what happens, until no turn is running.

        Each frame has its own position as `metadata["position"]`. A turn gives `TurnStarted`, a
        `Step` for the user's message and for each later one, and `TurnEnded`. `Delta`s come before
        their message's `Step`, whose `id` is their `metadata["message_id"]`. There may also be
        `Progress`, and `Withdrawn`. A slow reader holds up nothing.

        With `forever`, it waits for later turns too.
        """
        _check_position("after", after)
        while True:
            run = self._runner.running.get(self._key)
            live = None if run is None else run.log.lease.entries_after(after)
            if run is not None and live == []:
                await run.log.lease.changed()
                continue
            entries, status = live or [], "running"
            if live is None:
                page, status = await self._look(Query(*self._key, after=after, limit=PAGE_ROWS))
                entries = [(row.position, from_row(row)) for row in page.rows]
            for position, entry in entries:
                for frame in frames_of(entry, position, self.id):
                    if frame.metadata["position"] > after:
                        yield frame
                after = position
            if not entries:
                if status != "running" and not forever:
                    return
                await asyncio.sleep(POLL / 2)

    @property
    def _runner(self) -> Runner:
        return self._conversations._runner

    async def _look(self, query: Query) -> tuple[Page, Status]:
        """Read a page, and tell the conversation's status. An empty one counts as done."""
        while True:
            page = await self._runner.reader.page(query)
            head, run = page.head, self._runner.running.get(self._key)
            if run is not None and not run.claimed:
                await run.claim_settled.wait()
            elif head is None:
                return page, "done"
            elif run is not None and (head.status, head.turn) == ("running", run.log.lease.turn):
                return page, "running"  # It is not abandoned, even if its lease is late.
            elif head.expired:
                await self._runner.backend.delete(*self._key, head.version)
            elif head.status == "running" and head.lease_left <= 0:
                return page, "abandoned"
            else:
                return page, cast(Status, head.status)

    async def _load(self, began: int, head: Head) -> TurnState:
        return await self._runner.reader.turn(self._key, began, head.position)

    async def _history(self, limit: int, last: int) -> list[Spoken]:
        query = history_query(self._key, check_count("limit", limit))
        page, _ = await self._look(replace(query, before=last + 1))
        return await self._runner.reader.history(self._key, last, limit, page)

    async def _messages_before(
        self, began: Began, first: Page | None = None
    ) -> tuple[Message, ...]:
        limit = self._runner.settings.history
        history = await self._runner.reader.history(self._key, began.follows, limit, first)
        return messages_of(history, limit)

    async def _send(
        self,
        message: Message | None,
        context: object,
        id: str | None,
        replaces: str | None,
        wait: bool,
    ) -> Turn:
        """With no `message`, that of the replaced turn is sent again."""
        ref = None if id is None else _check_id("id", id)
        while True:
            query = history_query(self._key, self._runner.settings.history, ref)
            page, status = await self._look(query)
            if ref is not None and page.found is not None:
                await self._check_repeat(ref, page.found, message)
                turn = await self._carry_on(page.found, {}, context, None, wait)
                return replace(turn, position=page.found - 2)
            if status in _REFUSALS:
                raise CallError(*_REFUSALS[status])
            began = await self._new_turn(page.head, ref, message, replaces)
            history = await self._messages_before(began, page)
            if run := await self._runner.begin(self._key, page.head, began, history, context):
                return await self._result_of(run, context, wait)

    async def _check_repeat(self, id: str, position: int, message: Message | None) -> None:
        entry = await self._runner.reader.entry(self._key, position)
        if not isinstance(entry, Began):
            raise _conflict(id)
        if not (entry.replaces if message is None else _same_message(entry.message, message)):
            raise _conflict(id)

    async def _new_turn(
        self, head: Head | None, id: str | None, message: Message | None, replaces: str | None
    ) -> Began:
        key = new_id()
        if message is not None and replaces is None:
            follows, agent = (head.position, head.agent) if head else (0, None)
            return Began(id or key, message, key, follows, agent)
        old = await self._turn_with(replaces, head)
        return Began(id or key, message or old.message, key, old.follows, old.agent, old.turn)

    async def _turn_with(self, message_id: str | None, head: Head | None) -> Began:
        """The start of the turn that has this message, or of the last turn."""
        position = head and head.turn
        if message_id is not None:
            _check_id("a message's id", message_id, 2 * MAX_ID_BYTES)
            # The id of any message but the user's is its turn's id, then "#" and a path.
            for ref in message_id, message_id.rpartition("#")[0]:
                if position := (await self._runner.reader.page(Query(*self._key, ref=ref))).found:
                    break
        if position and isinstance(
            old := await self._runner.reader.entry(self._key, position), Began
        ):
            return old
        raise CallError("not_found", "the conversation has no such message")

    async def _carry_on(
        self,
        began: int | None,
        approve: Mapping[str, bool],
        context: object,
        id: str | None,
        wait: bool,
    ) -> Turn:
        """See the turn at `began`, or else the last, to its end or pause, whoever runs it."""
        while True:
            page, status = await self._look(Query(*self._key, ref=id))
            if (head := page.head) is None:
                raise deleted_error() if began else CallError("not_found", "no turn to resume")
            if id is not None and page.found is not None:
                return await self._resume_again(id, page.found, approve, context, wait)
            state = await self._load(began := began or head.turn, head)
            answers = state.new_answers(approve)
            if (
                head.turn != began
                or status not in _REFUSALS
                or (status == "paused" and not answers)
            ):
                return state.outcome(status)
            if status != "running":
                resumed = Resumed(state.began.turn, began, answers, id)
                history = await self._messages_before(state.began)
                if run := await self._runner.resume(
                    self._key, head, state, resumed, history, context
                ):
                    return await self._result_of(run, context, wait)
            elif not wait and not answers:
                return state.outcome(status)
            elif (turn := await self._wait_while_running(began)) and not answers:
                return replace(turn, position=began - 2)

    async def _resume_again(
        self, id: str, position: int, approve: Mapping[str, bool], context: object, wait: bool
    ) -> Turn:
        if not isinstance(entry := await self._runner.reader.entry(self._key, position), Resumed):
            raise _conflict(id)
        turn = await self._carry_on(entry.began, approve, context, None, wait)
        return replace(turn, position=position - 1)

    async def _wait_while_running(self, began: int) -> Turn | None:
        """Returns the turn if it ran here, since the stored one has its output only as JSON."""
        while True:
            page, status = await self._look(Query(*self._key))
            if page.head is None or page.head.turn != began or status != "running":
                return None
            if run := self._runner.running.get(self._key):
                return await run.wait()
            await asyncio.sleep(min(POLL / 2, max(page.head.lease_left, 0.01)))

    async def _result_of(self, run: RunningTurn, context: object, wait: bool) -> Turn:
        if not wait:
            return replace(run.log.state.so_far("running"), position=run.start)
        if turn := await run.wait():
            return turn
        # Another process has taken the turn over, and its answer is the answer.
        return await self._carry_on(run.log.state.position, {}, context, None, wait)


def _user_message(parts: tuple[str | Media, ...]) -> Message:
    for part in parts:
        if not isinstance(part, str | Media):
            raise WrongTypeError(f"a message is made of text and Media, not {type(part).__name__}")
    text = "\n\n".join(part for part in parts if isinstance(part, str))
    media = tuple(part for part in parts if isinstance(part, Media))
    if not (text.strip() or media):
        raise InputError("a message needs some text or media")
    return Message("user", text, media=media)


def _same_message(stored: Message, sent: Message) -> bool:
    """Each `Media` has an id of its own, which does not count."""
    first, second = (
        (to_json(message.content), [(m.mime_type, m.data, m.url) for m in message.media])
        for message in (stored, sent)
    )
    return first == second


def _conflict(id: str) -> CallError:
    return CallError("conflict", f"the id {id!r} has been used for a different request")


def _check_id(name: str, value: str, limit: int = MAX_ID_BYTES) -> str:
    if not isinstance(value, str):
        raise WrongTypeError(f"{name} must be text, not {type(value).__name__}")
    try:
        size = len(value[: limit + 1].encode())
    except UnicodeEncodeError:
        raise InputError(f"{name} has half a surrogate pair, so it is not Unicode text") from None
    if not 0 < size <= limit:
        raise InputError(f"{name} must take from 1 to {limit:,} bytes")
    return value


def _check_position(name: str, value: int) -> int:
    if check_count(name, value, least=0) >= END:
        raise UsageError(f"{name} is too large to be a position")
    return value
