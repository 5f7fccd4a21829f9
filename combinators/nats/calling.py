"""A duplex whose calls are answered by workers elsewhere."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any

import anyio

from frameweave.frames import (
    CallError,
    Capabilities,
    DecodeError,
    EncodeError,
    Frame,
    Interim,
    Progress,
    Request,
    ToolCall,
    UsageError,
    decode,
    encode,
)
from frameweave.frames.checks import check_count, check_seconds

from ..core.duplex import Call, Duplex
from .client import Address, check_types, connect
from .pool import Attempt, AttemptLostError, Pool
from .protocol import BEAT, WINDOW


def remote(
    url: str,
    subject: str,
    *,
    timeout: float | None = None,
    name: str | None = None,
    types: Iterable[type[Frame]] = (),
    max_concurrency: int = 1024,
    attempts: int = 3,
    patience: float = 10,
    **options: Any,
) -> Duplex:
    """The duplex that workers serve on `subject`, to be used like a local one.

    A call waits here until a worker can start it. If that worker is lost, the call ends as
    `unavailable`, unless it is idempotent and has sent nothing but `Progress`: then it is retried.

    With no worker, it opens all the same and calls wait. But `Describe` is then `unavailable`, so a
    router that mounts it does not open. If the workers' tool list is larger than the server's
    `max_payload`, `Describe` is `too_large`, and no call counts as idempotent.

    A scan shows a node `nats:SUBJECT` below it from its first call, and below that the workers that
    have its calls.

    Raises `UsageError` or `WrongTypeError` for an invalid argument. Opening the duplex raises
    `CallError` with the code `unavailable` if the server cannot be reached.

    Args:
        url: `nats://HOST:PORT`, or several with commas between them.
        timeout: seconds for a call, which include its wait for a worker and any retries.
        types: interim frame classes of your own. A reply's class is known from its request.
        max_concurrency: how many calls may be running or asking for a worker at once.
        attempts: the most tries for an idempotent call, in case the call is what kills workers.
        patience: seconds of silence after which a worker counts as lost, and after which a worker
            cancels this caller's calls. Opening waits this long, or `timeout`, for a first worker.
        options: passed to `nats.connect`, such as `user`, `password`, `token` and `tls`.
    """
    if check_seconds("patience", patience) < 2 * BEAT:
        raise UsageError(f"patience must be at least {2 * BEAT:g} seconds, not {patience}")
    address, known = Address(url, subject, options), check_types(types)
    check_count("attempts", attempts)
    limits = {"timeout": timeout, "max_concurrency": max_concurrency}
    return _Remote(address, known, attempts, patience, name=name or subject, **limits)


class _Remote(Duplex):
    kind = "remote"

    def __init__(
        self,
        address: Address,
        types: tuple[type[Frame], ...],
        attempts: int,
        patience: float,
        **limits: Any,
    ) -> None:
        super().__init__(**limits)
        self._address = address
        self._types = types
        self._attempts = attempts
        self._patience = patience

    @asynccontextmanager
    async def lifespan(self) -> AsyncIterator[Pool]:
        async with connect(self._address) as session:
            pool = Pool(session, self._patience, self.max_concurrency)
            await pool.start()
            with anyio.move_on_after(min(self._patience, self.timeout or self._patience)):
                await pool.described.wait()
            yield pool

    def describe(self, state: Pool | None = None) -> Capabilities:
        """What the workers offer, which is known only on a connection."""
        if state is None:
            return super().describe()
        if state.capabilities is not None:
            return state.capabilities
        where = f"{self._address.subject!r} at {self._address}"
        if (refusal := state.no_offer) is not None:
            reason = f"the worker on {where} cannot describe itself: {refusal.reason}"
            raise CallError(refusal.code, reason, retryable=refusal.code == "unavailable")
        raise CallError("unavailable", f"no worker serves {where}", retryable=True)

    async def handle(self, request: Request[Any], call: Call) -> Any:
        pool: Pool = call.state
        call.show(pool.details)
        try:
            data = encode(request)
        except EncodeError as error:
            raise CallError("invalid_arguments", str(error)) from None
        if len(data) > pool.session.max_frame:
            raise CallError("too_large", pool.session.size_error("the request", data))
        return await _RemoteCall(pool, call, data, self._types).run(self._attempts)


class _RemoteCall:
    """One call, through all of its attempts."""

    def __init__(self, pool: Pool, call: Call, data: bytes, types: tuple[type[Frame], ...]) -> None:
        self._pool = pool
        self._call = call
        self._data = data
        self._types = (*types, call.request.reply_type)
        self._streamed = False
        self._attempt = pool.begin(data, call.remaining, retry=False)

    async def run(self, attempts: int) -> Frame:
        ticker = self._pool.session.tasks.spawn(self._forward_ticks, "nats ticks")
        try:
            while True:
                try:
                    return await self._relay(self._attempt)
                except AttemptLostError as lost:
                    attempts -= 1
                    self._retry(lost, attempts)
        finally:
            ticker.cancel()
            self._pool.end(self._attempt, stop=True)

    def _retry(self, lost: AttemptLostError, attempts_left: int) -> None:
        safe = _idempotent(self._call.request, self._pool.capabilities)
        if not safe or self._streamed or not attempts_left:
            reason = f"the call may or may not have run: {lost}"
            raise CallError("unavailable", reason, retryable=safe) from None
        ticks = self._attempt.ticks
        self._attempt = self._pool.begin(self._data, self._call.remaining, retry=True)
        self._attempt.ticks = ticks

    async def _relay(self, attempt: Attempt) -> Frame:
        while True:
            try:
                frame = decode(await attempt.next(), types=self._types)
            except DecodeError as error:
                raise CallError("undecodable", f"the worker's answer is {error}") from None
            if not isinstance(frame, Interim):
                self._pool.end(attempt, stop=False)
                return frame
            # Deltas and steps add up to the answer, so a second run would repeat part of it.
            self._streamed = self._streamed or not isinstance(frame, Progress)
            await self._call.emit(frame)
            attempt.seen += 1
            if attempt.seen % (WINDOW // 2) == 0:
                self._pool.update(attempt)

    async def _forward_ticks(self) -> None:
        while True:
            await self._call.tick()
            self._attempt.ticks += 1
            self._pool.update(self._attempt)
            await asyncio.sleep(0)


def _idempotent(request: Request[Any], offered: Capabilities | None) -> bool:
    if offered is None:
        return False
    name = request.name if isinstance(request, ToolCall) else None
    return offered.idempotent or any(t.idempotent and t.name == name for t in offered.tools)
