"""`Conversations`: an agent and a store, opened together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Self, cast, get_args

import anyio

from frameweave.combinators import Topology
from frameweave.frames import UsageError, WrongTypeError
from frameweave.frames.checks import check_choice, check_count, check_seconds
from frameweave.stores import Store
from frameweave.stores.core.store import journal_of
from frameweave.stores.memory.records import check_ttl

from ..agent.agent import Agent, agents_behind_models, parse_output
from .chat import Chat
from .checks import check_id
from .reader import Reader
from .runner import Runner, Settings, closed_error
from .values import ChatInfo, Status

MAX_LISTED = 10_000


class Conversations:
    """An agent's conversations, kept in a store. Any number of processes may share them.

    Raises `WrongTypeError` or `UsageError` for an invalid argument, or a store whose backend
    keeps no journal.

    Args:
        lease: seconds after which the turns of a process that has died or frozen can be resumed.
        retention: seconds after its last change at which a conversation is deleted.
        history: the most earlier messages that a turn loads.
        approval_timeout: seconds after which `resume` counts an unanswered approval as denied, and
            a new `send` ends the turn that was waiting for it.
        max_turns_per_tenant: how many turns of one tenant this process runs at once. Past it, the
            error is `busy`. The agent's `max_concurrency` holds too.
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
        if hidden := agents_behind_models(agent):
            raise UsageError(
                f"the agent {hidden[0].name!r} serves as a model, so its tools could run twice "
                "after a crash: use its as_tool() or a hand-off, and give FallbackModel only models"
            )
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
            reader = Reader(self._backend, partial(parse_output, self._agent))
            self._opened = runner = Runner(connection, self._backend, reader, self._settings)
            try:
                yield self
            finally:
                try:
                    with anyio.CancelScope(shield=True):
                        await runner.aclose(drain)
                finally:
                    self._opened = None

    def get(self, id: str, *, tenant: str = "default") -> Chat:
        """The tenant's conversation with this id. It reads nothing, and an unknown one is empty.

        Raises `InputError` or `WrongTypeError` for an id or tenant that is not a short text.
        """
        return Chat(self._runner, check_id("id", id), check_id("tenant", tenant))

    async def list(
        self,
        *,
        status: Status | None = None,
        tenant: str | None = None,
        after: ChatInfo | None = None,
        limit: int = 1000,
    ) -> list[ChatInfo]:
        """List conversations by tenant and id. With no `tenant`, those of all tenants are listed.

        `status` is that of the last turn, such as `"paused"`, `"running"` or `"abandoned"`.
        For the next page, pass the last of this one as `after`.

        Raises `UsageError` for an unknown status or a `limit` out of range.
        """
        if status is not None:
            check_choice("status", status, get_args(Status))
        if tenant is not None:
            check_id("tenant", tenant)
        if not isinstance(after, ChatInfo | None):
            raise WrongTypeError(f"after must be a ChatInfo, not {type(after).__name__}")
        if check_count("limit", limit) > MAX_LISTED:
            raise UsageError(f"limit must be at most {MAX_LISTED:,}, not {limit:,}")
        start = max((tenant or "", ""), (after.tenant, after.id) if after else ("", ""))
        if tenant not in (None, start[0]):
            return []
        return [
            ChatInfo(
                row.chat,
                row.tenant,
                cast(Status, row.status),
                datetime.fromtimestamp(row.updated_at, UTC),
            )
            for row in await self._runner().backend.listing(tenant, status, start, limit)
        ]

    def scan(self) -> Topology:
        """Describe the agent and the calls of the turns that are running here."""
        return self._runner().connection.scan()

    def _runner(self) -> Runner:
        if self._opened is None:
            raise closed_error()
        return self._opened
