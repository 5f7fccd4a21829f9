"""Gets a stream's messages in order, each once for as long as this process lives.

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

Place = tuple[int, int]
"""When a message was stored, and its sequence number. A stream made anew reuses only the latter."""


class Consumer:
    """At most `window` messages are here and not acknowledged."""

    def __init__(self, stream: Stream, window: int) -> None:
        self.stream = stream
        self.ready: deque[tuple[Place, Msg]] = deque()
        self.acknowledged = 0
        self._session = stream.session
        self._window = window
        self._family = new_id()
        self._inbox = self._session.client.new_inbox()
        self._generations = count()
        self._name = ""
        self._unacked: dict[Place, str] = {}
        self._newest: Place = (0, 0)
        self._delivered = self._reconnects = 0
        self._sound = self._caught_up = False
        self._failure: Exception | None = None
        self._news = asyncio.Event()

    async def start(self) -> None:
        await self._session.listen(self._inbox, self._receive)
        with self.stream.opening():
            try:
                await self._replace(take_over=True)
            except APIError:
                # The old reader may have made its consumer again, just after it was deleted.
                await self._replace(take_over=True)
        self._session.tasks.spawn(self._watch, "nats consumer")

    async def wait(self, *, until_empty: bool) -> bool:
        """Wait for `ready` to hold a message. False means that the stream has no more for now."""
        while not self.ready and self._failure is None:
            if until_empty and self._caught_up:
                return False
            self._news.clear()
            await self._news.wait()
        self.check()
        return True

    def check(self) -> None:
        if self._failure is not None:
            raise self._failure

    def ack(self, place: Place) -> None:
        self._session.send(self._unacked.pop(place))
        self.acknowledged += 1

    def fail(self, error: Exception) -> None:
        """Have `wait` raise this from now on."""
        self._failure = self._failure or error
        self._news.set()

    def _receive(self, message: Msg) -> None:
        if message.reply.startswith("$JS.ACK."):
            self._accept(message)
        elif status_of(message) and message.headers:
            # The server stops sending until it knows that what it has sent was read.
            if resume := message.reply or message.headers.get("Nats-Consumer-Stalled"):
                self._session.send(resume)
            sent = message.headers.get("Nats-Last-Consumer")
            if sent and int(sent) != self._delivered:
                self._sound = False

    def _accept(self, message: Msg) -> None:
        words = message.reply.split(".")
        # A newer form has a domain and an account before the stream's name.
        name, _, sequence, number, stored, left = words[3:9] if len(words) == 9 else words[5:11]
        if name != self._name or not self._sound:
            return
        if int(number) != self._delivered + 1:
            self._sound = False
            return
        self._delivered += 1
        self._caught_up = left == "0"
        place, newest = (int(stored), int(sequence)), self._newest
        if place in self._unacked:
            self._unacked[place] = message.reply
        elif place[0] <= newest[0] and place[1] <= newest[1]:
            self._session.send(message.reply)  # Its acknowledgement was lost.
        else:
            self._newest = place
            self._unacked[place] = message.reply
            self.ready.append((place, message))
        self._news.set()

    async def _watch(self) -> None:
        while self._failure is None:
            await asyncio.sleep(POLL)
            try:
                self._session.check_open()
                if self._session.client.is_connected:
                    with suppress(NatsError):
                        await cancellable(self._look())
            except (CallError, ProtocolError, UsageError) as error:
                self.fail(error)
            self._news.set()

    async def _look(self) -> None:
        await self.stream.look()
        if self._sound and self._reconnects == self._session.reconnects:
            with suppress(NotFoundError):
                self._note(await self.stream.js.consumer_info(self.stream.name, self._name))
                return
        await self._replace(take_over=False)

    async def _replace(self, *, take_over: bool) -> None:
        js, stream = self.stream.js, self.stream
        self._sound = self._caught_up = False
        self._reconnects = self._session.reconnects
        await stream.ensure()
        for other in await js.consumers_info(stream.name):
            if not take_over and not other.name.startswith(self._family):
                raise ProtocolError(
                    f"another reader has taken over {stream.subject!r}. An edge has one reader at "
                    "a time, which keeps its order: to share work, use several subjects or remote()"
                )
            with suppress(NotFoundError):
                await js.delete_consumer(stream.name, other.name)
        # Messages may come before the answer does.
        self._name = f"{self._family}-{next(self._generations)}"
        self._delivered, self._sound = 0, True
        config = api.ConsumerConfig(
            durable_name=self._name,
            deliver_subject=self._inbox,
            ack_policy=api.AckPolicy.EXPLICIT,
            ack_wait=_NEVER,
            max_ack_pending=self._window,
            flow_control=True,
            idle_heartbeat=_HEARTBEAT,
        )
        self._note(await js.add_consumer(stream.name, config))

    def _note(self, info: api.ConsumerInfo) -> None:
        if (
            not info.num_pending
            and info.delivered
            and info.delivered.consumer_seq == self._delivered
        ):
            self._caught_up = True
