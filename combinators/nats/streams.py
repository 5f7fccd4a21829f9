"""The JetStream stream behind a durable edge."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from zlib import crc32

from frameweave.frames import UsageError
from frameweave.frames.errors import needs_extra

from ..runtime.details import Detail
from .client import NatsError, NatsSession, cancellable

with needs_extra("nats"):
    from nats.js import api as api
    from nats.js.errors import APIError as APIError
    from nats.js.errors import NotFoundError as NotFoundError

CAPACITY = 100_000
DUPLICATE_WINDOW = 120.0
DEAD_LETTERS = 10_000
DEAD_LETTER_BYTES = 64 * 1024 * 1024

POLL = 0.5
"""Seconds between checks of a stream's backlog, and between retries while the server is down."""

_BATCH_API_LEVEL = 2  # That of server 2.12.


@dataclass(frozen=True)
class StreamLimits:
    """Limits to set on a stream. None keeps the current value, so only one end need set it."""

    max_msgs: int | None = None
    duplicate_window: float | None = None


class Stream:
    """A work queue: it holds exactly the frames that have not been acknowledged."""

    def __init__(self, session: NatsSession, limits: StreamLimits, *, dead: bool = False) -> None:
        self.session = session
        self.subject = session.address.subject + ("._dead" if dead else "")
        # A name cannot hold dots, and the checksum keeps `a.b` apart from `a_b`.
        self.name = f"frameweave-{self.subject.replace('.', '_')}-{crc32(self.subject.encode()):x}"
        self.js = session.client.jetstream()
        self.dead = dead
        self._limits = {key: value for key, value in vars(limits).items() if value is not None}
        self._backlog = self._capacity = 0
        self.batches = False
        """Whether the stream takes atomic batches."""
        self.chains = False
        """Whether it does not, but a message may safely name the one that must come before it."""

    async def ensure(self) -> None:
        """Create the stream if it is missing, and apply the limits that were given.

        Raises `UsageError` if an existing stream could drop frames, and `NatsError` from the
        client.
        """
        try:
            info = await self.js.stream_info(self.name)
        except NotFoundError:
            try:
                info = await self.js.add_stream(self._config())
            except NatsError as refusal:
                try:  # The other end may have just made it.
                    info = await self.js.stream_info(self.name)
                except NotFoundError:
                    raise refusal from None
        config = info.config
        if not self.dead and _may_discard(config):
            raise UsageError(
                f"the stream {self.name} has a limit or a policy by which it could drop frames: "
                "give it work-queue retention, discard new, and no limit but max_msgs"
            )
        if any(getattr(config, key) != value for key, value in self._limits.items()):
            info = await self.js.update_stream(config.evolve(**self._limits))
        if not self.dead and not config.allow_atomic and _api_level(config) >= _BATCH_API_LEVEL:
            # A cluster that is partly upgraded may refuse, and the edge works without batches.
            with suppress(APIError):
                info = await self.js.update_stream(info.config.evolve(allow_atomic=True))
        self._record(info)

    async def refresh(self) -> None:
        """Update the backlog, recreating a deleted stream. Raises what `ensure` does."""
        try:
            self._record(await self.js.stream_info(self.name))
        except NotFoundError:
            await self.ensure()

    async def watch(self) -> None:
        """Refresh every `POLL` seconds until cancelled, ignoring server errors."""
        while True:
            await asyncio.sleep(POLL)
            with suppress(NatsError, UsageError):
                await cancellable(self.refresh())

    def detail(self, frames_in: int, frames_out: int) -> Detail:
        """Describe the stream for a scan, as of the last refresh."""
        full = 0 < self._capacity <= self._backlog
        state = "blocked" if full else "busy" if self._backlog else "idle"
        return Detail(
            f"nats:{self.subject}", "stream",
            state if self.session.client.is_connected else "failed",
            None, frames_in, frames_out, self._backlog, max(0, self._capacity),
        )  # fmt: skip

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Turn a `NatsError` inside the block into `CallError("unavailable")`."""
        try:
            yield
        except NatsError as error:
            what = f"cannot use JetStream (is it turned on?) for {self.subject!r} on"
            raise self.session.unavailable(what, error) from None

    def _record(self, info: api.StreamInfo) -> None:
        self._backlog = info.state.messages
        self._capacity = info.config.max_msgs or 0
        self.batches = bool(info.config.allow_atomic)
        self.chains = info.config.num_replicas == 1 and _api_level(info.config) < _BATCH_API_LEVEL

    def _config(self) -> api.StreamConfig:
        limits: dict[str, Any] = {
            "max_msgs": DEAD_LETTERS if self.dead else CAPACITY,
            "max_bytes": DEAD_LETTER_BYTES if self.dead else -1,
            "duplicate_window": DUPLICATE_WINDOW,
        }
        return api.StreamConfig(
            name=self.name,
            subjects=[self.subject],
            retention=api.RetentionPolicy.WORK_QUEUE,
            storage=api.StorageType.FILE,
            # Dead letters that nobody reads must not stop the edge.
            discard=api.DiscardPolicy.OLD if self.dead else api.DiscardPolicy.NEW,
            **{**limits, **self._limits},
        )


def _api_level(config: api.StreamConfig) -> int:
    """What the server that holds the stream can do. One older than 2.11 does not say."""
    return int((config.metadata or {}).get("_nats.level", 0))


def _may_discard(config: api.StreamConfig) -> bool:
    # Server 2.9 can answer a full `max_bytes` by dropping the oldest, whatever `discard` says.
    limits = config.max_bytes, config.max_age, config.max_msgs_per_subject
    policies = config.retention, config.discard
    return policies != ("workqueue", "new") or any(limit and limit > 0 for limit in limits)
