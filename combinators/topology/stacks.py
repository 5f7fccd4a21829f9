"""Finds the line of the user's code that a task or a thread is at.

Everything is read off the interpreter's own frames when a scan is taken, so running code records
nothing. A `Place` holds names and line numbers, never a variable's value.
"""

import asyncio
import gc
import inspect
import os
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType
from typing import Any, NamedTuple, TypeVar, cast

from ..runtime.pending_call import PendingCall

T = TypeVar("T")

_INSTALLED = re.compile(r".*[/\\](?:site|dist)-packages[/\\][^/\\:]+")
_STANDARD = (os.path.dirname(os.__file__) + os.sep, "<frozen ")

# What `async for`, `anext` and `__await__` put around a coroutine. None has an attribute for it.
_WRAPPERS = frozenset(
    ("async_generator_asend", "async_generator_athrow", "anext_awaitable", "coroutine_wrapper")
)


@dataclass(slots=True)
class Place:
    """Where a task or a thread is.

    Attributes:
        line: the innermost file and line of the user's code, and `function` the name of that code.
        sending: whether it waits for room in a buffer.
        hook_of: the call whose `on_progress` it is inside.
        holders: if it waits for a thread, the name and place of each tool that holds one.
    """

    line: str | None = None
    function: str | None = None
    sending: bool = False
    hook_of: PendingCall | None = None
    holders: "list[tuple[str, Place]] | None" = None


class Worker(NamedTuple):
    """A thread, its innermost frame, and the value that tells which work it is doing."""

    thread: int
    frame: FrameType
    value: Any


Follower = Callable[[Mapping[str, Any], "Stacks"], Place]

FOLLOWERS: dict[str, Follower] = {}
"""For each function that hands work to another task or a thread, how to find that work.

A key is the function's qualified name. A follower gets the local variables of the waiting frame.
"""

CALLEES: dict[str, Callable[[Mapping[str, Any]], Any]] = {}
"""For each function that calls the user's, by qualified name, how to find it among its variables.

A decorator from a library, such as one that retries, waits with none of the user's code running.
The function that it wraps is then the best line to give.
"""


class Stacks:
    """Reads stacks for one node in one scan.

    The user's code is whatever is not ours, the standard library's or an installed package's. A
    host may be installed too, so the package of `origin`, which made the node, also counts.
    """

    def __init__(self, origin: str | None) -> None:
        self._home = _package_of(origin or "")
        self._is_users: dict[str, bool] = {}
        self._following: set[object] = set()
        self._workers: dict[tuple[str, str], dict[int, Worker]] = {}
        self._found: dict[object, object] = {}

    def of_task(self, task: Any) -> Place:
        """Where an asyncio or trio task is, or else the task that it is waiting for."""
        if task is None or task in self._following:  # Tasks can wait for each other.
            return Place()
        coroutine = task.get_coro() if isinstance(task, asyncio.Task) else task.coro
        if getattr(coroutine, "cr_running", False):
            return self.of_stack(sys._getframe())
        self._following.add(task)
        try:
            return self._of_awaits(coroutine, task)
        finally:
            self._following.discard(task)

    def of_first(self, tasks: Iterable[Any]) -> Place:
        """Where the first of these tasks that is in the user's code is."""
        return next((place for place in map(self.of_task, tasks) if place.line), Place())

    def of_stack(self, innermost: FrameType | None) -> Place:
        """Where a thread is, given its innermost frame."""
        return self.of_frames(outwards(innermost))

    def of_frames(self, frames: Iterable[FrameType]) -> Place:
        """The first of these frames that runs the user's code."""
        frame = next(filter(self.is_users, frames), None)
        return Place() if frame is None else Place(line_of(frame), frame.f_code.co_name)

    def of_worker(self, function: str, variable: str, value: object) -> Place:
        """Where the thread is that runs `function` with `variable` bound to `value`."""
        found = self.workers(function, variable).get(id(value))
        return Place() if found is None else self.of_stack(found.frame)

    def workers(self, function: str, variable: str) -> dict[int, Worker]:
        """The threads that are inside `function`, by the `id` of what `variable` is there."""
        key = function, variable
        if key not in self._workers:
            found = (
                Worker(thread, innermost, variables_of(frame).get(variable))
                for thread, innermost in innermost_frames().items()
                for frame in outwards(innermost)
                if frame.f_code.co_qualname == function
            )
            self._workers[key] = {id(worker.value): worker for worker in found}
        return self._workers[key]

    def once(self, find: "Callable[[Stacks], T]") -> T:
        """Return `find(self)`, which is called only once however many calls wait for the same."""
        if find not in self._found:
            self._found[find] = find(self)
        return cast(T, self._found[find])

    def is_users(self, frame: FrameType) -> bool:
        """Whether a frame runs the user's code."""
        return self._is_users_file(frame.f_code.co_filename, frame.f_globals)

    def _is_users_file(self, file: str, names: Mapping[str, Any]) -> bool:
        if (known := self._is_users.get(file)) is None:
            package = _package_of(file)
            foreign = package != self._home if package else file.startswith(_STANDARD)
            ours = str(names.get("__name__")).partition(".")[0] == "frameweave"
            known = self._is_users[file] = not (foreign or ours)
        return known

    def _of_awaits(self, coroutine: object, task: object) -> Place:
        users = emit = hooked = handoff = caller = None
        sending = False
        for frame in _awaits(coroutine):
            name = frame.f_code.co_qualname
            if self.is_users(frame):
                users, hooked, handoff = frame, emit, None
            elif name in FOLLOWERS:
                handoff = frame
            elif name in CALLEES:
                caller = frame
            elif name == "Call._wait_for_caller":
                emit = frame
            elif name == "Buffer.room":
                sending = True
        place = self._follow(handoff, task)
        if place.line is None and users is not None:
            place.line, place.function = line_of(users), users.f_code.co_name
        elif place.line is None and caller is not None and not (sending or place.holders):
            self._point_at(CALLEES[caller.f_code.co_qualname](caller.f_locals), place)
        place.sending |= sending
        if place.hook_of is None and hooked is not None:
            place.hook_of = hooked.f_locals["self"]._pending
        return place

    def _follow(self, handoff: FrameType | None, task: object) -> Place:
        """Where the task or thread is that `task` is waiting for."""
        if handoff is None:
            return self._of_future(getattr(task, "_fut_waiter", None))
        return FOLLOWERS[handoff.f_code.co_qualname](handoff.f_locals, self)

    def _point_at(self, decorated: Any, place: Place) -> None:
        """Give `place` the first line of the function inside these decorators, if the user's."""
        function = inspect.unwrap(decorated)
        code = getattr(function, "__code__", None)
        if function is decorated or code is None:
            return
        if self._is_users_file(code.co_filename, function.__globals__):
            place.line, place.function = f"{code.co_filename}:{code.co_firstlineno}", code.co_name

    def _of_future(self, future: object) -> Place:
        """Follow `await task` and `await gather(...)`."""
        for awaited in getattr(future, "_children", (future,)):
            if isinstance(awaited, asyncio.Task) and not awaited.done():
                return self.of_task(awaited)
        return Place()


def _into_asyncio_tasks(tasks: Iterable[object], stacks: Stacks) -> Place:
    return stacks.of_first(task for task in tasks if isinstance(task, asyncio.Task))


def _into_executor(names: Mapping[str, Any], stacks: Stacks) -> Place:
    for worker in stacks.workers("_WorkItem.run", "self").values():
        if getattr(worker.value, "fn", None) is names.get("func_call", names):
            return stacks.of_stack(worker.frame)
    return Place()


FOLLOWERS.update(
    {
        # The end of a task group's block: asyncio's or anyio's, and then trio's.
        "TaskGroup.__aexit__": lambda names, stacks: _into_asyncio_tasks(
            getattr(names.get("self"), "_tasks", ()), stacks
        ),
        "Nursery._nested_child_finished": lambda names, stacks: stacks.of_first(
            names["self"].child_tasks
        ),
        "to_thread": _into_executor,
        # Before Python 3.12, asyncio runs what this waits for in a task of its own.
        "wait_for": lambda names, stacks: stacks._of_future(names.get("fut")),
        # anyio's `to_thread.run_sync`, on asyncio and on trio.
        "AsyncIOBackend.run_sync_in_worker_thread": lambda names, stacks: stacks.of_worker(
            "WorkerThread.run", "self", names.get("worker", names)
        ),
        "to_thread_run_sync": lambda names, stacks: stacks.of_worker(
            "to_thread_run_sync.<locals>.worker_fn",
            "task_register",
            names.get("task_register", names),
        ),
    }
)


_PAUSING = threading.RLock()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Make it safe to read another thread's frames.

    On Python 3.11 such a read can start a garbage collection, whose finalizers let that thread run.
    If it returns from the frame meanwhile, the interpreter crashes.
    """
    with _PAUSING:
        enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if enabled:
                gc.enable()


def innermost_frames() -> dict[int, FrameType]:
    """The frame that each thread is in, by the thread's id."""
    with _collector_paused():
        return sys._current_frames()


def variables_of(frame: FrameType) -> dict[str, Any]:
    """A copy of a frame's local variables. Another thread may be running it."""
    with _collector_paused():
        return dict(frame.f_locals)


def outwards(frame: FrameType | None) -> list[FrameType]:
    """A frame, then its caller, and so on."""
    frames = []
    with _collector_paused():
        while frame is not None:
            frames.append(frame)
            frame = frame.f_back
    return frames


def line_of(frame: FrameType) -> str:
    """A frame's file and line. A few instructions have no line, so the function's stands in."""
    return f"{frame.f_code.co_filename}:{frame.f_lineno or frame.f_code.co_firstlineno}"


def local_of_type(frame: FrameType | None, kind: type[T]) -> T | None:
    """The first of a frame's variables that is of this type."""
    values = [] if frame is None else list(variables_of(frame).values())
    return next((value for value in values if type(value) is kind), None)


def _awaits(link: Any) -> Iterator[FrameType]:
    """The frames of a suspended coroutine and of all that it awaits, outermost first."""
    while link is not None:
        kind = type(link)
        if kind is CoroutineType:
            frame, link = link.cr_frame, link.cr_await
        elif kind is AsyncGeneratorType:
            frame, link = link.ag_frame, link.ag_await
        elif kind is GeneratorType:
            frame, link = link.gi_frame, link.gi_yieldfrom or _driven_by(link)
        else:
            frame, link = None, _wrapped(link) if kind.__name__ in _WRAPPERS else None
        if frame is not None:
            yield frame


def _driven_by(generator: Any) -> object:
    """The coroutine that a meter steps by hand, which `gi_yieldfrom` does not show."""
    return _wrapped(generator) if generator.gi_code.co_name == "_metered" else None


def _wrapped(wrapper: object) -> object:
    for held in gc.get_referents(wrapper):
        if type(held) in (CoroutineType, AsyncGeneratorType) or type(held).__name__ in _WRAPPERS:
            return held
    return None


def _package_of(file: str) -> str | None:
    match = _INSTALLED.match(file)
    return match[0] if match else None
