"""The writing end of a durable edge.

Publishing one frame at a time keeps order, but costs a round trip for each. With several in flight,
a full stream or a change of leader could lose one and take the next. So they are tied together in
whichever way the stream allows:

- From server 2.12 on, they go as one atomic batch, which is stored whole or not at all.
- On an older server, each names the frame that must be the stream's last, so that after a refusal
  or a loss all that follow are refused too.
- A replicated stream without batches gets one frame at a time. It must never see that header: on a
  replica that runs 2.12 or later, as one may in an upgrade, a mismatch stops the stream for good.

After any refusal or silence the writer goes back to the first frame, and sends that alone.
"""

import asyncio
from collections import deque
from collections.abc import Iterator
from hashlib import sha256
from itertools import islice

import msgspec
from msgspec.structs import replace

from frameweave.frames import CallError, EncodeError, Frame, encode, new_id

from ..engine.interruption import Interruption
from ..engine.worker import Ports
from ..runtime.backoff import Backoff, pause_after
from ..runtime.details import Detail
from ..runtime.tasks import log
from .client import Address, Msg, cancellable, connect, status_of
from .streams import POLL, Stream, StreamLimits

WINDOW = 512
"""How many frames a sink holds that have not been stored, or have not been passed on."""

_MAX_ID = 128
_RECEIPT_TIMEOUT = 2.0
_WARN_AFTER = 2.0
_RETRY = Backoff(delay=0.002, max_delay=0.1, jitter=0)  # Only its pauses: retries never end.
_WRONG_LAST_ID = 10070
_STILL_REPLICATING = 10158
_BATCH_FRAMES = WINDOW // 2  # The next batch is encoded while one is in flight.
_BATCH_BYTES = 4 * 1024 * 1024  # A batch has one receipt, which must come within the timeout.


class _PublishError(msgspec.Struct):
    code: int = 0
    err_code: int = 0
    description: str = ""


class _PublishAck(msgspec.Struct):
    seq: int = 0
    duplicate: bool = False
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
        # A frame is None once interrupted: it is still written, but is not passed on.
        self._pending: deque[tuple[Frame | None, str, bytes]] = deque()
        self._stored: deque[Frame | None] = deque()
        self._taken = self._confirmed = 0
        # How many of the pending frames are in flight, and how many may be.
        self._unacked, self._window = 0, WINDOW
        # How many frames the next receipt stands for: more than one after a batch.
        self._per_receipt = 1
        # Receipts from before the writer last rewound have an older round, and are ignored.
        self._round = 0
        self._refusals = 0
        self._pause_timer: asyncio.TimerHandle | None = None
        self._silent = 0.0
        # Why nothing can be stored, unless the edge is merely full, and for how long.
        self._trouble: str | None = None
        self._troubled_for = 0.0
        self._changed, self._room = asyncio.Event(), asyncio.Event()
        self._input_ended = False
        self._input_failure: BaseException | None = None
        self._failure: Exception | None = None

    async def run(self) -> None:
        ports, stored = self._ports, self._stored
        ports.node.details = self._details
        ports.node.holding = lambda: self._taken > self._confirmed or bool(stored)
        ports.node.on_interrupt = self._interrupt
        await self._session.listen(f"{self._inbox}.>", self._receive)
        self._session.every(POLL, self._check)
        self._session.tasks.spawn(self._stream.watch, "nats backlog")
        ports.cleanup.callback(ports.spawn(self._take_input).cancel)
        ports.cleanup.callback(ports.node.work.clear)
        while stored or self._pending or not self._input_ended:
            if stored:
                chunk = list(stored)
                await ports.feed([frame for frame in chunk if frame is not None])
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

    def _interrupt(self, interruption: Interruption) -> None:
        def left(frame: Frame | None) -> Frame | None:
            return next(iter(interruption.survivors([frame])), None)

        for _ in range(len(self._stored)):
            self._stored.append(left(self._stored.popleft()))
        for _ in range(len(self._pending)):
            frame, identity, data = self._pending.popleft()
            self._pending.append((left(frame), identity, data))

    def _details(self) -> Iterator[Detail]:
        stream = self._stream.detail(self._confirmed, 0)
        if self._trouble is None:
            yield stream
        else:
            yield replace(stream, state="failed")
            yield Detail(f"cannot write: {self._trouble}", "error", "failed", 0)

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
        if self._pause_timer is not None:
            return
        if self._stream.chains:
            self._publish_chained()
        elif self._pending and not self._unacked:
            self._publish_batch(self._batch_size() if self._stream.batches else 1)

    def _publish_chained(self) -> None:
        pending = self._pending
        while (n := self._unacked) < min(self._window, len(pending)):
            _, identity, data = pending[n]
            headers = {"Nats-Msg-Id": identity}
            if n:
                headers["Nats-Expected-Last-Msg-Id"] = pending[n - 1][1]
            self._session.send(self._stream.subject, data, self._receipt_subject(n), headers)
            self._unacked += 1

    def _batch_size(self) -> int:
        count = size = 0
        for _, _, data in islice(self._pending, min(self._window, _BATCH_FRAMES)):
            count += 1
            size += len(data)
            if size >= _BATCH_BYTES:
                break
        return count

    def _publish_batch(self, count: int) -> None:
        """A batch of one is a plain message, whose receipt says exactly what became of it."""
        batch_id = new_id()
        for number, (_, identity, data) in enumerate(islice(self._pending, count), 1):
            headers = {"Nats-Msg-Id": identity}
            if count > 1:
                headers["Nats-Batch-Id"] = batch_id
                headers["Nats-Batch-Sequence"] = str(number)
                if number == count:
                    headers["Nats-Batch-Commit"] = "1"
            reply = self._receipt_subject(0) if number == count else ""
            self._session.send(self._stream.subject, data, reply, headers)
        self._unacked = self._per_receipt = count

    def _receipt_subject(self, position: int) -> str:
        return f"{self._inbox}.{self._round}.{self._confirmed + position}"

    def _receive(self, message: Msg) -> None:
        if message.subject != self._receipt_subject(0) or not self._unacked:
            return  # If the first frame's receipt was lost, `_check` finds the silence.
        try:
            receipt = _PublishAck() if status_of(message) else _read_receipt(message.data)
        except msgspec.DecodeError:
            return  # Something else that listens to the subject has answered too.
        if receipt.error is not None:
            self._refused(receipt.error)
        elif receipt.seq:
            self._confirm(duplicate=receipt.duplicate)
        else:
            self._trouble = "no server has the stream"
            self._rewind(_RETRY.max_delay)

    def _confirm(self, *, duplicate: bool) -> None:
        count, self._per_receipt = self._per_receipt, 1
        for _ in range(count):
            self._stored.append(self._pending.popleft()[0])
        self._confirmed += count
        self._unacked -= count
        if not duplicate:  # Duplicates come in runs, and one spoils all that is tied to it.
            self._window = min(WINDOW, self._window + count)
        self._refusals, self._silent, self._trouble = 0, 0, None
        if self._pending:
            self._ports.node.work[None] = self._ports.tasks.now()
        else:
            self._ports.node.work.clear()
        self._changed.set()
        self._publish()

    def _refused(self, refusal: _PublishError) -> None:
        if self._per_receipt > 1 or refusal.err_code == _WRONG_LAST_ID:
            # The cause may be a duplicate, another writer, or too little room for them all.
            self._rewind(0)
        elif refusal.code in (429, 503) or refusal.err_code == _STILL_REPLICATING:
            full = refusal.description.startswith("maximum")
            self._trouble = None if full else refusal.description
            self._refusals += 1
            self._rewind(pause_after(_RETRY, self._refusals))
        else:
            what = f"JetStream refused a frame for {self._stream.subject!r}"
            self._fail(CallError("unavailable", f"{what}: {refusal.description}"))

    def _rewind(self, pause: float) -> None:
        """Resend from the first unconfirmed frame, with a window of one that grows on success."""
        self._round += 1
        self._unacked, self._silent = 0, 0
        self._window = self._per_receipt = 1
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
            connected = self._session.client.is_connected
            if self._silent > _RECEIPT_TIMEOUT or not connected:
                self._trouble = "the stream does not answer" if connected else "the server is away"
                self._rewind(_RETRY.max_delay)
        self._warn_of_lasting_trouble()

    def _warn_of_lasting_trouble(self) -> None:
        """Warn once in an outage, unless it is over in a moment."""
        before = self._troubled_for
        self._troubled_for = before + POLL if self._trouble else 0
        if before < _WARN_AFTER <= self._troubled_for:
            log.warning(
                "cannot write to %r: %s. It will be tried again",
                self._stream.subject,
                self._trouble,
            )

    def _fail(self, error: Exception) -> None:
        self._failure = error
        self._changed.set()
