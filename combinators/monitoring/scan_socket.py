"""A Unix socket on which a host lets its owner scan it from outside.

A client connects, is sent one topology as JSON, and is disconnected. The host reads nothing.
Clients are served by a thread, so that they get an answer while the host's event loop is blocked.
"""

import asyncio
import json
import os
import socket
import stat
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from weakref import WeakValueDictionary

import anyio
import msgspec
from anyio.abc import TaskStatus
from anyio.from_thread import start_blocking_portal
from msgspec.structs import replace

from frameweave.frames import FrameweaveError, InputError, UsageError

from ..runtime.tasks import log
from ..runtime.threadsafe import Post, poster
from ..topology.calls import MAX_CALLS
from ..topology.model import Scannable, Topology, check_scannable
from ..topology.render.records import CallInfo, EdgeInfo, Finding, NodeInfo
from .blocked_loop import LoopProbe

MAX_CLIENTS = 8
"""Clients that are served at once. The next waits for its turn."""

MAX_BYTES = 64 << 20
"""The largest scan that a client reads."""

TIMEOUT = 5.0
"""Seconds that either side waits for the other."""

PATIENCE = 0.5
"""Seconds that one task may hold the event loop before a client is told of that instead."""

_CHECK_EVERY = 0.05

Address = str | os.PathLike[str]


class HostBusyError(FrameweaveError, TimeoutError):
    """A host has a scan socket open, but does not answer on it."""


class ScanSocket:
    """The flows and connections that clients can see. `scan_socket` yields one."""

    def __init__(self) -> None:
        self._shown: WeakValueDictionary[str, Scannable] = WeakValueDictionary()
        self._serial = count(1)

    def show(self, target: Scannable, *, name: str | None = None) -> ExitStack:
        """Include a running flow's output, or a connection, in later scans.

        Leaving a `with` block on the result removes it again. Only a weak reference is kept. Raises
        `WrongTypeError` if `target` cannot be scanned.
        """
        check_scannable("show()", target)
        key = stem = name or type(target).__name__.lower()
        while key in self._shown:
            key = f"{stem}#{next(self._serial) + 1}"
        self._shown[key] = target
        leave = ExitStack()
        leave.callback(self._shown.pop, key, None)
        return leave

    def scan(self) -> Topology:
        """Scan all targets into one topology. With several, node names get a prefix."""
        scans = {name: target.scan() for name, target in list(self._shown.items())}
        return next(iter(scans.values())) if len(scans) == 1 else _merge(scans)


def _merge(scans: Mapping[str, Topology]) -> Topology:
    nodes: list[NodeInfo] = []
    edges: list[EdgeInfo] = []
    findings: list[Finding] = []
    calls: list[CallInfo] = []
    for name, topology in scans.items():
        prefixed = partial("{}:{}".format, name)
        nodes += (replace(node, name=prefixed(node.name)) for node in topology.nodes)
        edges += (
            replace(edge, source=prefixed(edge.source), target=prefixed(edge.target))
            for edge in topology.edges
        )
        findings += (
            replace(f, nodes=tuple(map(prefixed, f.nodes)), message=f"In {name!r}: {f.message}")
            for f in topology.findings
        )
        calls += (
            replace(c, node=prefixed(c.node), parent_node=c.parent_node and prefixed(c.parent_node))
            for c in topology.calls
        )
    calls.sort(key=lambda call: -call.age)
    return Topology(tuple(nodes), tuple(edges), tuple(findings), tuple(calls[:MAX_CALLS]))


@asynccontextmanager
async def scan_socket(path: Address, *targets: Scannable) -> AsyncIterator[ScanSocket]:
    """Answer `frameweave scan --attach PATH` for the length of the block.

    Only this user may connect. A socket left by a process that has died is replaced; anything else
    at `path` is refused. While the event loop is blocked, a client gets only the line that blocks
    it, as a `blocking` finding.

    `targets` are outputs or connections to show from the start. The block gives an object whose
    `show(target, name=None)` adds another, for the length of a `with` block on its result. When
    several are shown, each node's name has its target's in front, as in `indexing:embed`.

    Raises `UsageError` if `path` is in use or cannot be bound, or the system has no Unix sockets,
    and `WrongTypeError` for a target that cannot be scanned.
    """
    scans = ScanSocket()
    for target in targets:
        scans.show(target)
    with (
        _listening(os.path.abspath(path)) as raw,  # noqa: ASYNC240 - it touches no file
        start_blocking_portal() as portal,
    ):
        serving, _ = portal.start_task(_Server(scans).serve, raw)
        try:
            yield scans
        finally:
            serving.cancel()


@dataclass(slots=True)
class _ScanRequest:
    """A scan that the host's event loop has been asked for. It is None if scanning raised."""

    done: anyio.Event = field(default_factory=anyio.Event)
    began: bool = False
    topology: Topology | None = None


class _Server:
    """Made on the host's event loop. All but `_scan` then runs on another, in its own thread."""

    def __init__(self, scans: ScanSocket) -> None:
        self._scans = scans
        self._post_to_host = poster()
        self._probe = LoopProbe(_CHECK_EVERY)
        self._request: _ScanRequest | None = None

    async def serve(self, raw: socket.socket, *, task_status: TaskStatus[None]) -> None:
        # The thread's loop is always asyncio's. Older versions of anyio take `raw` for TCP.
        loop, slots = asyncio.get_running_loop(), anyio.Semaphore(MAX_CLIENTS)
        raw.setblocking(False)
        async with anyio.create_task_group() as clients:
            task_status.started()
            while True:
                await slots.acquire()
                try:
                    client, _ = await loop.sock_accept(raw)
                    clients.start_soon(self._answer, client, slots)
                except OSError:
                    # A host that has run out of descriptors is one that somebody will want to scan.
                    slots.release()
                    await anyio.sleep(0.1)

    async def _answer(self, client: socket.socket, slots: anyio.Semaphore) -> None:
        try:
            if (topology := await self._topology()) is not None:
                line = f"{topology.to_json()}\n".encode()
                with anyio.move_on_after(TIMEOUT), suppress(OSError):
                    await asyncio.get_running_loop().sock_sendall(client, line)
        finally:
            slots.release()
            client.close()

    async def _topology(self) -> Topology | None:
        # Clients share a request, so that a blocked loop does not come back to a pile of them.
        request = self._request
        if request is None:
            request = self._request = _ScanRequest()
            self._post_to_host(self._scan, request, poster())
        while not request.done.is_set():
            block = self._probe.check(held=PATIENCE, late=TIMEOUT / 2)
            if block is not None and not request.began:
                return Topology((block.node,), (), (block.finding,))
            with anyio.move_on_after(_CHECK_EVERY):
                await request.done.wait()
        return request.topology

    def _scan(self, request: _ScanRequest, post_back: Post) -> None:
        self._request, request.began = None, True
        try:
            request.topology = self._scans.scan()
        except Exception:
            log.exception("a scan for a client of the scan socket failed")
        post_back(request.done.set)


@contextmanager
def _listening(path: str) -> Iterator[socket.socket]:
    with _unix_socket() as raw:
        try:
            _remove_stale_socket(path)
            raw.bind(path)
        except OSError as error:
            raise UsageError(f"cannot listen on {path}: {error.strerror or error}") from None
        ours = os.stat(path)
        try:
            os.chmod(path, 0o600)  # Nobody can connect before `listen`, so there is no gap.
            raw.listen()
            yield raw
        finally:
            with suppress(OSError):
                if os.path.samestat(os.stat(path), ours):
                    os.unlink(path)


def _remove_stale_socket(path: str) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise UsageError(f"cannot listen on {path}: it exists, and is not a socket")
    with _unix_socket() as probe:
        probe.setblocking(False)
        try:
            probe.connect(path)
        except ConnectionRefusedError:
            os.unlink(path)
            return
    raise UsageError(f"cannot listen on {path}: something is listening there already")


def _unix_socket() -> socket.socket:
    if not hasattr(socket, "AF_UNIX"):
        raise UsageError("a scan socket needs Unix sockets, which this system does not have")
    return socket.socket(socket.AF_UNIX)


def fetch(path: Address, *, timeout: float = TIMEOUT) -> Topology:
    """Request a scan from the process that listens on `path`. This blocks.

    Raises `HostBusyError` if it does not answer within `timeout` seconds, and `InputError` if
    nothing listens there or the answer is invalid or larger than `MAX_BYTES`.
    """
    try:
        with _unix_socket() as client:
            client.settimeout(timeout)
            client.connect(os.fspath(path))
            with client.makefile("rb") as stream:
                data = stream.readline(MAX_BYTES + 1)
    except (TimeoutError, BlockingIOError):
        raise HostBusyError(
            f"the process at {path} did not answer within {timeout:g} s: "
            "it may be suspended, or code that keeps the GIL may be blocking its event loop"
        ) from None
    except OSError as error:
        raise InputError(
            f"cannot attach to {path}: {error.strerror or error}. "
            "The host must be running, inside `async with scan_socket(path)`"
        ) from None
    if len(data) > MAX_BYTES:
        raise InputError(f"the scan from {path} is larger than {MAX_BYTES >> 20} MiB")
    try:
        return _check_edges(msgspec.convert(json.loads(data), Topology))
    except (ValueError, RecursionError, msgspec.ValidationError):
        raise InputError(f"what came from {path} is not a scan") from None


def _check_edges(topology: Topology) -> Topology:
    names = {node.name for node in topology.nodes}
    if not all(edge.source in names and edge.target in names for edge in topology.edges):
        raise ValueError("an edge has no node at its end")
    return topology
