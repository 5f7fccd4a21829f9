"""Checks that a duplex gives every request exactly one final reply."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import anyio
from msgspec.structs import replace

from frameweave.combinators import Connection, Duplex, source
from frameweave.frames import (
    Abort,
    Cancel,
    Describe,
    Frame,
    Interim,
    Reply,
    Request,
    Text,
    Tick,
    TopologyScan,
    new_id,
)

from .laws import checking_law, require
from .probes import Probe, settle


async def check_duplex(
    duplex: Duplex,
    request: Request[Any],
    *,
    slow: Request[Any] | None = None,
    limit: int = 5000,
    timeout: float = 30,
) -> None:
    """Raise `AssertionError`, naming the law, if a duplex breaks one.

    Args:
        request: a request that it answers without an error. It is sent many times, with new ids
            and no `context`, so choose one that needs none.
        slow: a request that it is slow to answer, to check cancelling, deadlines and closing.
        limit: how many requests it may take in while no reply is read.
        timeout: seconds for each check.
    """
    check = _DuplexChecks(duplex, request, slow or request, limit)
    checks: list[tuple[int, Callable[[], Any]]] = [
        (3, check.answers_each_caller),
        (3, check.answers_each_sent_request_once),
        (5, check.passes_other_frames),
        (1, check.stops_its_producer),
    ]
    if slow is not None:
        checks += [(3, check.ends_calls_on_demand), (4, check.answers_when_closed)]
    for law, run in checks:
        async with checking_law(law, timeout):
            await run()


def _new_call(request: Request[Any], **changes: Any) -> Request[Any]:
    """A copy of `request` with new ids, so that it is a separate call."""
    return replace(request, id=new_id(), call_id=new_id(), **changes)


def _code(reply: Reply[Any]) -> str | None:
    return None if reply.error is None else reply.error.code


def _require_one_reply_each(requests: Iterable[Request[Any]], frames: Iterable[Frame]) -> None:
    answered: Counter[str] = Counter()
    for frame in frames:
        if isinstance(frame, Interim):
            require(3, frame.call_id not in answered, "progress came after the final reply")
        elif isinstance(frame, Reply):
            answered[frame.call_id] += 1
    asked = Counter(request.call_id for request in requests)
    require(3, answered == asked, f"{asked.total()} requests got {answered.total()} final replies")


async def _receive_reply(connection: Connection) -> Reply[Any]:
    while not isinstance(frame := await connection.receive(), Reply):
        pass
    return frame


class _DuplexChecks:
    """One method for each check that `check_duplex` runs."""

    def __init__(self, duplex: Duplex, quick: Request[Any], slow: Request[Any], limit: int) -> None:
        self._duplex = duplex
        self._quick = quick
        self._slow = slow
        self._limit = limit

    async def answers_each_caller(self) -> None:
        requests = [_new_call(self._quick, stream_id=str(n)) for n in range(20)]
        replies: dict[str, Reply[Any]] = {}

        async def ask(request: Request[Any]) -> None:
            replies[request.call_id] = await connection.call(request)

        async with self._duplex.open() as connection, anyio.create_task_group() as group:
            description = await connection.call(Describe())
            for request in requests:
                group.start_soon(ask, request)
        require(3, description.value is not None, f"Describe got {description.error}")
        for request in requests:
            reply = replies[request.call_id]
            ours = (reply.call_id, reply.stream_id) == (request.call_id, request.stream_id)
            require(3, ours and isinstance(reply, request.reply_type), "a reply went astray")
            require(3, _code(reply) in (None, "busy"), f"the request failed: {reply.error}")

    async def answers_each_sent_request_once(self) -> None:
        requests = [_new_call(self._quick) for _ in range(20)]
        cancels = [Cancel(request.call_id) for request in requests[::3]]
        frames = await (source([cancels[0], *requests, *cancels]) | self._duplex).collect()
        _require_one_reply_each(requests, frames)

    async def passes_other_frames(self) -> None:
        others: list[Frame] = [Text("passing"), Tick(), Abort(), TopologyScan()]
        frames = await (source(others) | self._duplex).collect()
        same = [frame.id for frame in frames] == [frame.id for frame in others]
        require(5, same, "frames that are not requests did not pass in order")

    async def stops_its_producer(self) -> None:
        probe = Probe((_new_call(self._quick) for _ in range(self._limit + 1)), hang=True)
        async with (source(probe) | self._duplex).stream():
            await settle(lambda: probe.pulled)
            require(1, probe.pulled <= self._limit, "it takes requests while no reply is read")
        require(4, probe.closed, "the source was not closed")

    async def ends_calls_on_demand(self) -> None:
        async with self._duplex.open() as connection:
            for code in ("cancelled", "aborted", "timeout"):
                request = _new_call(self._slow, timeout=0.05 if code == "timeout" else None)
                await connection.send(request)
                await anyio.sleep(0.01)
                if code != "timeout":
                    await connection.send(Abort() if code == "aborted" else Cancel(request.call_id))
                reply = await _receive_reply(connection)
                right = (reply.call_id, _code(reply)) == (request.call_id, code)
                require(3, right, f"a call should have ended as {code}, and got {reply.error}")
            reply = await connection.call(_new_call(self._quick))
            require(3, reply.error is None, f"it was not usable afterwards: {reply.error}")

    async def answers_when_closed(self) -> None:
        request = _new_call(self._slow)
        async with self._duplex.open() as connection:
            await connection.send(request)
            await anyio.sleep(0.01)
        frames = [frame async for frame in connection]
        _require_one_reply_each([request], frames)
        last = frames[-1]
        require(4, isinstance(last, Reply) and _code(last) == "closed", f"closing gave {last!r}")
