"""Receives a stream's messages in order, each once for as long as this process lives.

JetStream would redeliver a dead reader's messages only after a timeout, behind newer ones. So a
reader starts by replacing the stream's consumer, and does so again whenever it may have missed a
message: a new consumer begins with the oldest message that has not been acknowledged.
"""

import asyncio
from collections import deque
from contextlib import suppress
from itertools import count

from frameweave.frames import CallError, ProtocolError, UsageError, new_id

from .client import Msg, NatsError, cancellable, status_of
from .streams import POLL, APIError, NotFoundError, Stream, api

_NEVER = 10 * 365 * 24 * 3600.0
_HEARTBEAT = 1.0

MessageKey = tuple[int, int]
"""When a message was stored, and its sequence number. A recreated stream reuses only the latter."""


class Consumer:
    """Receives a stream's messages into `ready`, with at most `window` unacknowledged."""

    def __init__(self, stream: Stream, window: int) -> None:
        self.stream = stream
        self.ready: deque[tuple[MessageKey, Msg]] = deque()
        self.acknowledged = 0
        self._session = stream.session
        self._window = window
        self._name_prefix = new_id()
        self._inbox = self._session.client.new_inbox()
        self._generations = count()
        self._name = ""
        self._unacked: dict[MessageKey, str] = {}
        self._newest: MessageKey = (0, 0)
        self._delivered = self._reconnects = 0
        self._in_sync = self._caught_up = False
        self._failure: Exception | None = None
        self._changed = asyncio.Event()

    async def start(self) -> None:
        """Take the stream over from any other reader, and start receiving.

        Raises `CallError` if JetStream cannot be used, and `UsageError` if the stream could drop
        frames.
        """
        await self._session.listen(self._inbox, self._receive)
        with self.stream.opening():
            try:
                await self._replace(take_over=True)
            except APIError:
                # The old reader may have made its consumer again, just after it was deleted.
                await self._replace(take_over=True)
        self._session.tasks.spawn(self._watch, "nats consumer")

    async def wait(self, *, until_empty: bool) -> bool:
        """Wait until `ready` has a message, or return False if `until_empty` and none is left.

        Raises the consumer's failure, if it has one.
        """
        while not self.ready and self._failure is None:
            if until_empty and self._caught_up:
                return False
            self._changed.clear()
            await self._changed.wait()
        self.check()
        return True

    def check(self) -> None:
        """Raise the consumer's failure, if it has one."""
        if self._failure is not None:
            raise self._failure

    def ack(self, key: MessageKey) -> None:
        """Acknowledge a message, without waiting. Raises `KeyError` if it is not outstanding."""
        self._session.send(self._unacked.pop(key))
        self.acknowledged += 1

    def fail(self, error: Exception) -> None:
        """Make `wait` and `check` raise `error` from now on. The first failure is kept."""
        self._failure = self._failure or error
        self._changed.set()

    def _receive(self, message: Msg) -> None:
        if message.reply.startswith("$JS.ACK."):
            self._accept(message)
        elif status_of(message) and message.headers:
            # The server stops sending until it knows that what it has sent was read.
            if resume := message.reply or message.headers.get("Nats-Consumer-Stalled"):
                self._session.send(resume)
            sent = message.headers.get("Nats-Last-Consumer")
            if sent and int(sent) != self._delivered:
                self._in_sync = False

    def _accept(self, message: Msg) -> None:
        words = message.reply.split(".")
        # A newer form has a domain and an account before the stream's name.
        name, _, sequence, number, stored, left = words[3:9] if len(words) == 9 else words[5:11]
        if name != self._name or not self._in_sync:
            return
        if int(number) != self._delivered + 1:
            self._in_sync = False
            return
        self._delivered += 1
        self._caught_up = left == "0"
        key, newest = (int(stored), int(sequence)), self._newest
        if key in self._unacked:
            self._unacked[key] = message.reply
        elif key[0] <= newest[0] and key[1] <= newest[1]:
            self._session.send(message.reply)  # Its acknowledgement was lost.
        else:
            self._newest = key
            self._unacked[key] = message.reply
            self.ready.append((key, message))
        self._changed.set()

    async def _watch(self) -> None:
        while self._failure is None:
            await asyncio.sleep(POLL)
            try:
                self._session.check_open()
                if self._session.client.is_connected:
                    with suppress(NatsError):
                        await cancellable(self._refresh())
            except (CallError, ProtocolError, UsageError) as error:
                self.fail(error)
            self._changed.set()

    async def _refresh(self) -> None:
        await self.stream.refresh()
        if self._in_sync and self._reconnects == self._session.reconnects:
            with suppress(NotFoundError):
                self._update_caught_up(
                    await self.stream.js.consumer_info(self.stream.name, self._name)
                )
                return
        await self._replace(take_over=False)

    async def _replace(self, *, take_over: bool) -> None:
        js, stream = self.stream.js, self.stream
        self._in_sync = self._caught_up = False
        self._reconnects = self._session.reconnects
        await stream.ensure()
        for other in await js.consumers_info(stream.name):
            if not take_over and not other.name.startswith(self._name_prefix):
                raise ProtocolError(
                    f"another reader has taken over {stream.subject!r}. An edge has one reader at "
                    "a time, which keeps its order: to share work, use several subjects or remote()"
                )
            with suppress(NotFoundError):
                await js.delete_consumer(stream.name, other.name)
        # Messages may come before the answer does.
        self._name = f"{self._name_prefix}-{next(self._generations)}"
        self._delivered, self._in_sync = 0, True
        config = api.ConsumerConfig(
            durable_name=self._name,
            deliver_subject=self._inbox,
            ack_policy=api.AckPolicy.EXPLICIT,
            ack_wait=_NEVER,
            max_ack_pending=self._window,
            flow_control=True,
            idle_heartbeat=_HEARTBEAT,
        )
        self._update_caught_up(await js.add_consumer(stream.name, config))

    def _update_caught_up(self, info: api.ConsumerInfo) -> None:
        sent = info.delivered
        if not info.num_pending and sent and sent.consumer_seq == self._delivered:
            self._caught_up = True
