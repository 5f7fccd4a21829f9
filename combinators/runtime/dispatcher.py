"""The bookkeeping that gives every request exactly one final reply."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol, TypeVar

import anyio
from anyio.lowlevel import checkpoint
from msgspec.structs import replace

from frameweave.frames import (
    Abort,
    CallError,
    Cancel,
    Capabilities,
    Describe,
    ErrorInfo,
    Frame,
    ModelCall,
    ModelResult,
    Reply,
    Request,
    Tick,
    ToolCall,
)
from frameweave.frames.buffer import CAPACITY, Buffer
from frameweave.frames.errors import describe_error, unwrap_single, wrap_stop_exception
from frameweave.frames.waiting import Wakeup

from .accounts import Account
from .details import Details
from .pending_call import CURRENT_CALL, OnProgress, PendingCall
from .recent_keys import RecentKeys
from .tasks import Job, Meter, Tasks, log, on_asyncio

R = TypeVar("R", bound=Reply[Any])

_IDS_REMEMBERED = 1024
_BLOCKERS_REMEMBERED = 32
_NUMBER = (int, float)

CANCELLED = ErrorInfo("cancelled", "the call was cancelled")
CLOSED = ErrorInfo("closed", "the connection was closed", retryable=True)
ABORTED = ErrorInfo("aborted", "the call was aborted")


class Callee(Protocol):
    """What the dispatcher and scans need to know about a `Duplex`."""

    name: str
    kind: str
    made_at: str | None
    accepts: tuple[type[Request[Any]], ...]
    error_code: str
    max_concurrency: int
    max_queue: int | None
    timeout: float | None

    @property
    def uses(self) -> Sequence["Callee"]: ...

    def describe(self, state: Any = None) -> Capabilities: ...


class CallObserver(Protocol):
    """How telemetry sees calls: each one is reported once when it begins, and once when it ends."""

    def call_began(self, dispatcher: "Dispatcher", call: PendingCall) -> None: ...

    def call_ended(self, dispatcher: "Dispatcher", call: PendingCall) -> None: ...


CALL_OBSERVER: ContextVar[CallObserver | None] = ContextVar("frameweave.calls", default=None)
"""Read once, when a duplex is opened."""


class CallMeter(Meter):
    """Also notes which tools have blocked the event loop."""

    __slots__ = ("blockers",)

    def __init__(self) -> None:
        super().__init__()
        self.blockers: dict[str | None, float] = {}
        """The longest hold by each tool. None stands for all other calls."""

    def blocked(self, job: Job, seconds: float) -> None:
        """Note the tool of the call that `job` handles."""
        assert isinstance(job, partial)
        request = job.args[0].request
        tool = str(request.name) if isinstance(request, ToolCall) else None
        if tool not in self.blockers and len(self.blockers) >= _BLOCKERS_REMEMBERED:
            tool = None
        self.blockers[tool] = max(seconds, self.blockers.get(tool, 0))


class SharedDuplex:
    """The limits and resources of an open duplex, however many times one `open()` reaches it.

    Each user has a dispatcher of its own, and so its own call ids, replies and aborts.
    """

    __slots__ = ("_changed", "dispatchers", "queue", "running", "state", "unanswered")

    def __init__(self) -> None:
        self.dispatchers: list[Dispatcher] = []
        self.state: Any = None
        self.queue: OrderedDict[PendingCall, Dispatcher] = OrderedDict()
        self.running = self.unanswered = 0
        self._changed: anyio.Event | None = None

    def notify(self) -> None:
        """Wake the tasks in `wait_for_change`."""
        if self._changed is not None:
            self._changed.set()
            self._changed = None

    async def wait_for_change(self) -> None:
        """Wait until a call has been answered or has left the queue."""
        self._changed = self._changed or anyio.Event()
        await self._changed.wait()


class Dispatcher:
    """Admits, queues, runs and answers the calls of one connection.

    A call can be answered by its handler, a timer, a cancel or a close. `answer` takes the first
    and ignores the rest. The call's slot is held until its handler has really stopped.
    """

    def __init__(
        self,
        duplex: Callee,
        handler: Callable[[PendingCall], Awaitable[Any]],
        grace: float,
        shared: SharedDuplex,
    ) -> None:
        self.duplex = duplex
        self._handler = handler
        self.shared = shared
        shared.dispatchers.append(self)
        self.used: list[Dispatcher] = []
        self.tasks = Tasks(grace)
        self.meter = CallMeter()
        self.observer = CALL_OBSERVER.get()
        self.outbox = Buffer()
        self.calls: dict[str, PendingCall] = {}
        self._streams: dict[str, dict[PendingCall, None]] = {}
        self.queue = shared.queue
        """The calls that wait for a slot, those of the duplex's other users included."""
        self.frames_in = self.frames_out = 0
        self.refusal: ErrorInfo | None = None
        self.ticks_ended = False
        self.last_details: Details | None = None
        # A cancel may overtake its call. One that comes too late must not hit a reused id.
        self._cancelled_early = RecentKeys(_IDS_REMEMBERED)
        self._answered = RecentKeys(_IDS_REMEMBERED)

    @property
    def state(self) -> Any:
        """What the duplex's `lifespan` yielded."""
        return self.shared.state

    @property
    def running(self) -> int:
        """The slots in use, those of the duplex's other users included."""
        return self.shared.running

    def admit(self, call: PendingCall, timeout: float | None = None) -> None:
        """Start the call, queue it, or answer it at once."""
        self.frames_in += 1
        call.received = self.tasks.now()
        call.reply_stream_id = call.request.stream_id
        if call.parent is not None:
            call.join_tree(self)
        if self.observer is not None:
            self.observer.call_began(self, call)
        request = call.request
        own = request.timeout
        if own is not None and isinstance(own, _NUMBER) and (timeout is None or own < timeout):
            timeout = own
        error = self.refusal or self._admission_error(request, timeout)
        if error is not None:
            self._deliver(call, None, error)
            return
        self.calls[request.call_id] = call
        self.shared.unanswered += 1
        if request.stream_id is not None:
            self._streams.setdefault(request.stream_id, {})[call] = None
        if timeout is not None:
            self._set_timer(call, timeout, f"no answer within the call's {timeout:g} s")
        if type(request) is Describe:
            self._describe(call)
        elif self.shared.running < self.duplex.max_concurrency:
            self._start(call, call.received)
        else:
            self.queue[call] = self

    async def call(
        self,
        request: Request[R],
        timeout: float | None,
        on_progress: OnProgress | None,
        outer_tick: Callable[[], Awaitable[None]] | None = None,
        parent: PendingCall | None = None,
        context: object = None,
    ) -> R:
        """Admit a request and wait for its final reply. Raises only what `on_progress` raised."""
        answered = Wakeup(self.tasks.loop)
        call = PendingCall(request, answered, on_progress, outer_tick, parent or CURRENT_CALL.get())
        call.host_context = context
        self.admit(call, timeout)
        try:
            # Even a refusal yields, so that a caller who retries at once cannot hog the loop.
            await (checkpoint() if answered.is_set else answered)
            if call.progress_error is not None:
                raise call.progress_error
        except BaseException:
            await self.abandon(call)
            raise
        return call.reply  # type: ignore[return-value]

    async def abandon(self, call: PendingCall) -> None:
        """Cancel a call whose caller has left, and wait for its handler's clean-up."""
        self.stop(call, CANCELLED)
        if call.task is not None:
            await call.task.join(self.tasks.grace)

    def answer(self, call: PendingCall, value: Any, error: ErrorInfo | None) -> None:
        """Give the call its final reply, unless it already has one."""
        if call.reply is not None:
            return
        call_id, stream_id = call.request.call_id, call.request.stream_id
        del self.calls[call_id]
        self.shared.unanswered -= 1
        if stream_id is not None:
            del self._streams[stream_id][call]
            if not self._streams[stream_id]:
                del self._streams[stream_id]
        self._answered.add(call_id)
        for timer in call.timers:
            timer.cancel()
        if call.details is not None:
            self.last_details = call.details
        if call.task is None:
            self.queue.pop(call, None)
        self._deliver(call, value, error)
        self.shared.notify()

    def stop(self, call: PendingCall, error: ErrorInfo) -> None:
        """Answer a call in its handler's place, and cancel the handler."""
        if call.reply is None:
            if call.task is not None:
                call.charge_unfinished()
                call.task.cancel()
            self.answer(call, None, error)

    def cancel(self, call_id: str) -> bool:
        """Cancel a call now or when it arrives, and return whether it was pending."""
        call = self.calls.get(call_id)
        if call is not None:
            self.stop(call, CANCELLED)
        elif call_id not in self._answered:
            self._cancelled_early.add(call_id)
        return call is not None

    def apply_control(self, frame: Frame) -> None:
        """Apply a `Cancel`, `Abort` or `Tick`. Other frames are ignored."""
        if isinstance(frame, Cancel):
            self.cancel(frame.call_id)
        elif isinstance(frame, Abort):
            for call in self._in_stream(frame.stream_id):
                self.stop(call, ABORTED)
        elif isinstance(frame, Tick):
            for call in self._in_stream(frame.stream_id):
                call.add_ticks(1)

    def end_ticks(self) -> None:
        """Note that no more ticks can arrive, and wake the calls that wait for one."""
        self.ticks_ended = True
        for call in self.calls.values():
            call.add_ticks(0)

    def refuse(self, error: ErrorInfo) -> None:
        """Answer every call, now and from now on, with this error."""
        self.refusal = error
        for call in list(self.calls.values()):
            self.stop(call, error)
        self.shared.notify()

    async def room(self) -> None:
        """Wait until there is room for one more request whose reply goes to the outbox.

        Final replies are pushed without waiting, so this is what bounds the outbox.
        """
        limit = self.duplex.max_queue
        while self.refusal is None:
            await self.outbox.room()
            if limit is not None or len(self.queue) < CAPACITY:
                return
            await self.shared.wait_for_change()

    async def idle(self) -> None:
        """Wait until every call has been answered."""
        while self.calls:
            await self.shared.wait_for_change()

    def _in_stream(self, stream_id: str | None) -> list[PendingCall]:
        return list(self.calls.values() if stream_id is None else self._streams.get(stream_id, ()))

    def _admission_error(self, request: Request[Any], timeout: float | None) -> ErrorInfo | None:
        """The error that the request must be refused with, if any."""
        duplex, call_id = self.duplex, request.call_id
        if call_id in self.calls:
            return ErrorInfo("invalid_arguments", f"the call_id {call_id!r} is still in use")
        if call_id in self._cancelled_early:
            self._cancelled_early.discard(call_id)
            self._answered.add(call_id)
            return CANCELLED
        if request.timeout is not None and not isinstance(request.timeout, _NUMBER):
            return ErrorInfo("invalid_arguments", "timeout must be a number of seconds")
        if timeout is not None and not timeout > 0:
            return ErrorInfo("timeout", "the call had no time left when it came", retryable=True)
        if type(request) is Describe:
            return None
        if not isinstance(request, duplex.accepts):
            return ErrorInfo("invalid_arguments", f"{duplex.name!r} does not take {request.type}")
        # Count calls, not slots: a handler that is only cleaning up must not make a call busy.
        queue = duplex.max_queue
        if queue is not None and self.shared.unanswered >= duplex.max_concurrency + queue:
            return ErrorInfo("busy", f"{duplex.name!r} is already running", retryable=True)
        return None

    def _describe(self, call: PendingCall) -> None:
        try:
            self.answer(call, self.duplex.describe(self.state), None)
        except Exception as error:
            self._fail(call, error)

    def _set_timer(self, call: PendingCall, seconds: float, message: str) -> None:
        deadline = self.tasks.now() + seconds
        if call.deadline is None or deadline < call.deadline:
            call.deadline = deadline
            expire = partial(self.stop, call, ErrorInfo("timeout", message, retryable=True))
            call.timers += (self.tasks.call_later(seconds, expire),)

    def _start(self, call: PendingCall, now: float) -> None:
        call.started = now
        self.shared.running += 1
        call.task = self.tasks.spawn(
            partial(self._handle, call), self.duplex.name, meter=self.meter, context=call.context
        )

    async def _handle(self, call: PendingCall) -> None:
        duplex = self.duplex
        CURRENT_CALL.set(call)
        try:
            assert call.task is not None
            if call.task.stopping:  # It was cancelled between being started and first running.
                self.answer(call, None, CANCELLED)
                return
            if duplex.timeout is not None:
                self._set_timer(call, duplex.timeout, f"no answer within {duplex.timeout:g} s")
            handler = self._ask_model if isinstance(call.request, ModelCall) else self._handler
            self.answer(call, await handler(call), None)
        except BaseException as error:
            self._fail(call, error)
            if isinstance(error, KeyboardInterrupt) and on_asyncio():
                raise
        finally:
            self.shared.running -= 1
            if call.parent is not None or call.children is not None:
                call.leave_tree()
            if self.queue:
                waiting, dispatcher = self.queue.popitem(last=False)
                dispatcher._start(waiting, self.tasks.now())
                self.shared.notify()
            # The call holds its context, so this breaks a reference cycle.
            CURRENT_CALL.set(None)

    async def _ask_model(self, call: PendingCall) -> Any:
        """Handle a `ModelCall` on an account of its own, unless a budget above it is spent."""
        with Account() as account:
            call.account = account
            if (refusal := account.refusal()) is not None:
                raise CallError(refusal.code, refusal.message)
            try:
                answer = await self._handler(call)
            except BaseException:
                if account.on_cut_off is not None:
                    account.on_cut_off()
                raise
            return account.settle(self.duplex, answer)

    def _fail(self, call: PendingCall, error: BaseException) -> None:
        """Answer a call whose handler raised. A crash is logged, even if the answer has gone."""
        error = unwrap_single(error)
        if isinstance(error, CallError) and hasattr(error, "code"):  # A subclass may not set it.
            self.answer(call, None, ErrorInfo(error.code, error.message, error.retryable))
        elif call.task is not None and call.task.stopping and not isinstance(error, Exception):
            self.answer(call, None, CANCELLED)
        else:
            # The reply has no room for a traceback, and the handler's author will want one.
            request = call.request
            name = request.name if isinstance(request, ToolCall) else request.type
            log.error(
                "%r raised while answering %r (call %r, stream %r)",
                self.duplex.name, name, request.call_id, request.stream_id, exc_info=error,
            )  # fmt: skip
            reason = describe_error(wrap_stop_exception(error))
            self.answer(call, None, ErrorInfo(self.duplex.error_code, reason))

    def _deliver(self, call: PendingCall, value: Any, error: ErrorInfo | None) -> None:
        reply = _reply_to(call, value, error)
        if call.account is not None and isinstance(reply, ModelResult):
            reply = replace(reply, usage=call.account.usage)
        call.reply = reply
        if self.observer is not None:
            self.observer.call_ended(self, call)
        if call.task is None:
            call.leave_tree()
        self.frames_out += 1
        recipient = call.recipient
        if not isinstance(recipient, Buffer):
            recipient.set()
            return
        recipient.push(reply)
        if recipient is not self.outbox:
            recipient.end()


def _reply_to(call: PendingCall, value: Any, error: ErrorInfo | None) -> Reply[Any]:
    kind, call_id, stream_id = call.request.reply_type, call.request.call_id, call.reply_stream_id
    try:
        if type(value) is kind:
            reply: Reply[Any] = replace(value, call_id=call_id, stream_id=stream_id)
            return reply
        return kind(call_id, value, error, stream_id=stream_id)
    except Exception:
        # A host's reply class has fields that only its handler can fill.
        return Reply(call_id, value, error, stream_id=stream_id)
