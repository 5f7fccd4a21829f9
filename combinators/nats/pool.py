"""A caller's view of the workers on a subject: who waits for a slot, and what runs where."""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Iterator
from itertools import count

from frameweave.frames import CallError, Capabilities

from ..runtime.details import Detail
from ..runtime.recent_keys import RecentKeys
from . import protocol as wire
from .client import Msg, NatsSession, status_of

_REMIND = 0.1
_REMIND_SOON = 0.002
_WORKERS_REMEMBERED = 1024


class AttemptLostError(Exception):
    """The attempt may or may not have run, and its answer will never come."""


class Attempt:
    """One try at a call. It waits for a slot until `worker` is set."""

    def __init__(self, number: int, frame: bytes, deadline: float | None) -> None:
        self.number = number
        self.frame = frame
        self.deadline = deadline
        self.worker: Peer | None = None
        self.received = self.seen = self.ticks = 0
        self._inbox: deque[bytes | Exception] = deque()
        self._arrived = asyncio.Event()

    def put(self, item: bytes | Exception) -> None:
        """Queue an encoded frame for `next` to return, or an exception for it to raise."""
        self._inbox.append(item)
        self._arrived.set()

    async def next(self) -> bytes:
        """Return the worker's next encoded frame. Raises `AttemptLostError` or `CallError`."""
        while not self._inbox:
            self._arrived.clear()
            await self._arrived.wait()
        if isinstance(item := self._inbox.popleft(), Exception):
            raise item
        return item


class Peer:
    """A worker that runs some of this caller's attempts."""

    def __init__(self, inbox: str) -> None:
        self.inbox = inbox
        self.attempts: dict[int, Attempt] = {}
        self.silent = 0.0


class Pool:
    """Gives each slot that a worker grants to the attempt that has waited longest."""

    def __init__(self, session: NatsSession, patience: float, capacity: int) -> None:
        self.session = session
        self.capabilities: Capabilities | None = None
        self.no_offer: wire.NoOffer | None = None
        self.described = asyncio.Event()
        self._subject = session.address.subject
        self._patience = patience
        self._capacity = capacity
        self._inbox = session.client.new_inbox()
        self._sender = f"{self._inbox}.in"
        self._numbers = count()
        self._waiting: OrderedDict[Attempt, None] = OrderedDict()
        self._running: dict[int, Attempt] = {}
        self._peers: dict[str, Peer] = {}
        self._known = RecentKeys(_WORKERS_REMEMBERED)
        self._workers_full = False
        self._reminder: asyncio.TimerHandle | None = None
        self._reconnects = 0
        self._grace_ends_at = 0.0
        self._started = self._ended = 0

    async def start(self) -> None:
        """Subscribe, request the workers' capabilities, and start the heartbeat."""
        await self.session.listen(f"{self._inbox}.>", self._receive)
        self._send(self._subject, wire.Inquire(self._sender))
        self.session.every(wire.BEAT, self._beat)

    def begin(self, frame: bytes, timeout: float | None, *, retry: bool) -> Attempt:
        """Queue an attempt, first if it is a retry. Raises `CallError` if the client has closed."""
        self.session.check_open()
        deadline = None if timeout is None else self.session.tasks.now() + timeout
        attempt = Attempt(next(self._numbers), frame, deadline)
        self._enqueue(attempt, first=retry)
        return attempt

    def update(self, attempt: Attempt) -> None:
        """Send an attempt's `seen` and `ticks` counts to its worker, if it has one."""
        if attempt.worker is not None:
            update = wire.Update(self._sender, attempt.number, attempt.seen, attempt.ticks)
            self._send(attempt.worker.inbox, update)

    def end(self, attempt: Attempt, *, stop: bool) -> None:
        """Forget an attempt. With `stop`, its worker is told to cancel it."""
        self._waiting.pop(attempt, None)
        if (worker := attempt.worker) is None:
            return
        if stop:
            self._send(worker.inbox, wire.Stop(self._sender, attempt.number))
        attempt.worker = None
        self._ended += 1
        del self._running[attempt.number], worker.attempts[attempt.number]
        if not worker.attempts:
            del self._peers[worker.inbox]

    def details(self) -> Iterator[Detail]:
        """The subject, with the calls that wait for a worker as its backlog, and the workers."""
        state = "blocked" if self._waiting else "busy" if self._running else "idle"
        yield Detail(
            f"nats:{self._subject}", "subject",
            state if self.session.client.is_connected else "failed",
            None, self._started, self._ended, len(self._waiting), self._capacity,
        )  # fmt: skip
        for peer in self._peers.values():
            running = len(peer.attempts)
            name = f"worker {peer.inbox[-6:]}"
            yield Detail(name, "worker", "busy", 0, depth=running, capacity=running)

    def _send(self, subject: str, message: wire.WireMessage, bounce: str = "") -> None:
        """If nobody listens at `subject`, the server says so under the name `bounce`."""
        self.session.send(subject, wire.pack(message), bounce and f"{self._inbox}.{bounce}")

    def _enqueue(self, attempt: Attempt, *, first: bool) -> None:
        self._workers_full = self._workers_full and bool(self._waiting)
        self._waiting[attempt] = None
        self._waiting.move_to_end(attempt, last=not first)
        if not self._workers_full:
            self._send(self._subject, wire.Ask(self._sender))
        self._remind_in(_REMIND_SOON if self._workers_full else _REMIND)

    def _remind_in(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        if self._reminder is not None:
            if self._reminder.when() <= loop.time() + seconds:
                return
            self._reminder.cancel()
        self._reminder = loop.call_later(seconds, self._remind)

    def _remind(self) -> None:
        """Tell every worker, since the one that was asked is full, or gone, or stalled."""
        self._reminder = None
        if self._waiting:
            self._send(wire.all_workers(self._subject), wire.Want(self._sender, len(self._waiting)))
            self._remind_in(_REMIND)

    def _receive(self, raw: Msg) -> None:
        if status_of(raw) == "503":
            self._on_no_responder(*raw.subject[len(self._inbox) + 1 :].partition(".")[::2])
            return
        match message := wire.unpack(raw.data):
            case wire.SlotGrant():
                self._on_grant(message)
            case wire.CallOutput() | wire.Failed() | wire.Refused():
                if attempt := self._running.get(message.attempt):
                    self._on_result(attempt, message)
            case wire.Full():
                self._workers_full = True
                self._remind_in(0)
            case wire.Pong():
                self._on_pong(message)
            case wire.Offer() | wire.NoOffer():
                self._on_offer(message)

    def _on_offer(self, offer: wire.Offer | wire.NoOffer) -> None:
        if isinstance(offer, wire.Offer):
            self.capabilities, self.no_offer = offer.capabilities, None
        else:
            self.capabilities, self.no_offer = None, offer
        self.described.set()

    def _on_grant(self, grant: wire.SlotGrant) -> None:
        if not self._waiting:
            self._send(grant.sender, wire.Release(self._sender, grant.slot))
            return
        if self._known.add(grant.sender):
            self._send(grant.sender, wire.Inquire(self._sender))  # It may run a newer release.
        attempt, _ = self._waiting.popitem(last=False)
        worker = attempt.worker = self._peers.setdefault(grant.sender, Peer(grant.sender))
        self._running[attempt.number] = worker.attempts[attempt.number] = attempt
        self._started += 1
        left = None if attempt.deadline is None else attempt.deadline - self.session.tasks.now()
        run = wire.RunCall(
            self._sender, grant.slot, attempt.number, attempt.frame, left, self._patience
        )
        self._send(worker.inbox, run, f"run.{attempt.number}")
        if attempt.ticks:
            self.update(attempt)

    def _on_result(
        self, attempt: Attempt, message: wire.CallOutput | wire.Failed | wire.Refused
    ) -> None:
        assert attempt.worker is not None
        attempt.worker.silent = 0
        if isinstance(message, wire.Refused):
            self._requeue(attempt)
        elif isinstance(message, wire.Failed):
            self._fail(attempt, CallError(message.code, message.reason))
        elif message.number != attempt.received + 1:
            self._fail(attempt, AttemptLostError("part of its answer was lost on the way"))
        else:
            attempt.received += 1
            attempt.put(message.frame)

    def _on_pong(self, pong: wire.Pong) -> None:
        """An attempt that has ended is unknown too, but its reply is read before this failure."""
        if peer := self._peers.get(pong.sender):
            peer.silent = 0
        for number, sent in pong.attempts.items():
            attempt = self._running.get(number)
            if attempt and attempt.worker is peer and sent != attempt.received:
                self._fail(attempt, AttemptLostError("it or its answer was lost on the way"))

    def _on_no_responder(self, kind: str, number: str) -> None:
        attempt = self._running.get(int(number)) if number.isdecimal() else None
        if attempt is None or attempt.worker is None:
            return
        if kind == "run":
            self._requeue(attempt)
        elif self.session.tasks.now() >= self._grace_ends_at:
            self._give_up_on(attempt.worker, "its worker has gone")

    def _requeue(self, attempt: Attempt) -> None:
        """Queue an attempt that never started, renumbered so that late messages are ignored."""
        self.end(attempt, stop=False)
        attempt.number = next(self._numbers)
        self._enqueue(attempt, first=True)

    def _fail(self, attempt: Attempt, error: Exception) -> None:
        self.end(attempt, stop=True)
        attempt.put(error)

    def _give_up_on(self, peer: Peer, reason: str) -> None:
        for attempt in list(peer.attempts.values()):
            self._fail(attempt, AttemptLostError(reason))

    def _beat(self) -> None:
        session = self.session
        try:
            session.check_open()
        except CallError as error:
            for attempt in (*self._waiting, *self._running.values()):
                self._fail(attempt, error)
        if session.reconnects != self._reconnects:
            # After an outage, workers that are alive may take longer than we did to come back.
            self._reconnects = session.reconnects
            self._grace_ends_at = session.tasks.now() + self._patience
        if self.capabilities is None:
            self._send(self._subject, wire.Inquire(self._sender))
        for peer in list(self._peers.values()):
            if peer.silent >= self._patience:
                self._give_up_on(peer, f"its worker was silent for {self._patience:g} s")
                continue
            peer.silent += wire.BEAT
            state = {number: (a.seen, a.ticks) for number, a in peer.attempts.items()}
            self._send(peer.inbox, wire.Ping(self._sender, state), f"ping.{max(state)}")
