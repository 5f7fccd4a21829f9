"""The writing end of a durable edge.

Frames are published without waiting for each to be stored. A full stream could then refuse one and
take the next, so each says which frame must be the stream's last. After a refusal or a loss the
server refuses all that follow, and the writer goes back to the first.
"""

import asyncio
from collections import deque
from hashlib import sha256

import msgspec

from frameweave.frames import CallError, EncodeError, Frame, encode

from ..engine.worker import Ports
from ..runtime.backoff import Backoff, pause_after
from ..runtime.tasks import log
from .client import Address, Msg, cancellable, connect, status_of
from .streams import POLL, Stream, StreamLimits

WINDOW = 512
"""How many frames a sink holds that have not been stored, or have not been passed on."""

_MAX_ID = 128
_RECEIPT_TIMEOUT = 2.0
_RETRY = Backoff(delay=0.002, max_delay=0.1, jitter=0)  # Only its pauses: retries never end.
_WRONG_LAST_ID = 10070


class _PublishError(msgspec.Struct):
    code: int = 0
    err_code: int = 0
    description: str = ""


class _PublishAck(msgspec.Struct):
    seq: int = 0
    error: _PublishError | None = None


_read_receipt = msgspec.json.Decoder(_PublishAck).decode


def message_id(frame_id: str) -> str:
    """The deduplication id for a frame: its own id if a header can carry it, else a hash."""
    plain = frame_id.isascii() and frame_id.isprintable() and " " not in frame_id
    if plain and 0 < len(frame_id) <= _MAX_ID:
        return frame_id
    return sha256(frame_id.encode()).hexdigest()


async def run_sink(address: Address, limits: StreamLimits, ports: Ports) -> None:
    """Store each input frame in order, then pass it on.

    Raises `EncodeError` for a frame that cannot be sent, and `CallError` if the server cannot be
    reached at the start, or later refuses for good.
    """
    session = await ports.cleanup.enter_async_context(connect(address))
    stream = Stream(session, limits)
    with stream.opening():
        await cancellable(stream.ensure())
    await _StreamWriter(stream, ports).run()


class _StreamWriter:
    def __init__(self, stream: Stream, ports: Ports) -> None:
        self._stream = stream
        self._session = stream.session
        self._ports = ports
        self._inbox = stream.session.client.new_inbox()
        self._pending: deque[tuple[Frame, str, bytes]] = deque()
        self._stored: deque[Frame] = deque()
        self._taken = self._confirmed = 0
        # How many of the pending frames are in flight, and how many may be.
        self._unacked, self._window = 0, WINDOW
        # Receipts from before the writer last rewound have an older round, and are ignored.
        self._round = 0
        self._refusals = 0
        self._pause_timer: asyncio.TimerHandle | None = None
        self._silent = 0.0
        self._changed, self._room = asyncio.Event(), asyncio.Event()
        self._input_ended = self._warned = False
        self._input_failure: BaseException | None = None
        self._failure: Exception | None = None

    async def run(self) -> None:
        ports, stored = self._ports, self._stored
        ports.node.details = lambda: [self._stream.detail(self._confirmed, 0)]
        ports.node.holding = lambda: self._taken > self._confirmed or bool(stored)
        await self._session.listen(f"{self._inbox}.>", self._receive)
        self._session.every(POLL, self._check)
        self._session.tasks.spawn(self._stream.watch, "nats backlog")
        ports.cleanup.callback(ports.spawn(self._take_input).cancel)
        ports.cleanup.callback(ports.node.work.clear)
        while stored or self._pending or not self._input_ended:
            if stored:
                chunk = list(stored)
                await ports.feed(chunk)
                for _ in chunk:
                    stored.popleft()
                self._room.set()
            elif self._failure is not None:
                raise self._failure
            else:
                self._changed.clear()
                await self._changed.wait()
        if failure := self._input_failure or ports.buffer.error:
            raise failure

    async def _take_input(self) -> None:
        buffer = self._ports.buffer
        try:
            while await buffer.wait():
                if len(self._pending) + len(self._stored) < WINDOW:
                    self._add(buffer.take())
                    await self._ports.pace()
                else:
                    self._room.clear()
                    await self._room.wait()
        except Exception as error:
            self._input_failure = error
        self._input_ended = True
        self._changed.set()

    def _add(self, frame: Frame) -> None:
        data = encode(frame)
        if len(data) > self._session.max_frame:
            raise EncodeError(self._session.size_error(f"this {frame.type} frame", data))
        if not self._pending:
            self._ports.node.work[None] = self._ports.tasks.now()
        self._pending.append((frame, message_id(frame.id), data))
        self._taken += 1
        self._publish()

    def _publish(self) -> None:
        pending = self._pending
        while self._pause_timer is None and (n := self._unacked) < min(self._window, len(pending)):
            _, identity, data = pending[n]
            headers = {"Nats-Msg-Id": identity}
            if n:
                headers["Nats-Expected-Last-Msg-Id"] = pending[n - 1][1]
            reply = f"{self._inbox}.{self._round}.{self._confirmed + n}"
            self._session.send(self._stream.subject, data, reply, headers)
            self._unacked += 1

    def _receive(self, message: Msg) -> None:
        if message.subject != f"{self._inbox}.{self._round}.{self._confirmed}" or not self._unacked:
            return  # If the first frame's receipt was lost, `_check` finds the silence.
        try:
            receipt = _PublishAck() if status_of(message) else _read_receipt(message.data)
        except msgspec.DecodeError:
            return  # Something else that listens to the subject has answered too.
        if receipt.error is not None:
            self._refused(receipt.error)
        elif receipt.seq:
            self._confirm()
        else:
            self._rewind(_RETRY.max_delay)

    def _confirm(self) -> None:
        self._stored.append(self._pending.popleft()[0])
        self._confirmed += 1
        self._unacked -= 1
        self._window = min(WINDOW, self._window + 1)
        self._refusals, self._silent = 0, 0
        if self._pending:
            self._ports.node.work[None] = self._ports.tasks.now()
        else:
            self._ports.node.work.clear()
        self._changed.set()
        self._publish()

    def _refused(self, refusal: _PublishError) -> None:
        if refusal.err_code == _WRONG_LAST_ID:
            self._rewind(0)  # Another writer came between, or the frame before was a duplicate.
            return
        reason = f"JetStream refused a frame for {self._stream.subject!r}: {refusal.description}"
        if refusal.code not in (429, 503):
            self._fail(CallError("unavailable", reason))
            return
        if not refusal.description.startswith("maximum") and not self._warned:
            self._warned = True
            log.warning("%s. It will be tried again", reason)
        self._refusals += 1
        self._rewind(pause_after(_RETRY, self._refusals))

    def _rewind(self, pause: float) -> None:
        """Resend from the first unconfirmed frame, with a window of one that grows on success."""
        self._round += 1
        self._unacked, self._window, self._silent = 0, 1, 0
        if self._pause_timer is None:
            self._pause_timer = asyncio.get_running_loop().call_later(pause, self._unpause)

    def _unpause(self) -> None:
        self._pause_timer = None
        self._publish()

    def _check(self) -> None:
        try:
            self._session.check_open()
        except CallError as error:
            self._fail(error)
        if self._unacked:
            self._silent += POLL
            if self._silent > _RECEIPT_TIMEOUT or not self._session.client.is_connected:
                self._rewind(_RETRY.max_delay)

    def _fail(self, error: Exception) -> None:
        self._failure = error
        self._changed.set()
