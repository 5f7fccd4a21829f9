"""Research as a library call and as a tool."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Any, get_args, overload

from msgspec.structs import replace

from frameweave.combinators import Call, Duplex
from frameweave.frames import (
    CallError,
    Capabilities,
    InputError,
    ToolCall,
    ToolSpec,
    UsageError,
    WrongTypeError,
)
from frameweave.frames.checks import check_callable, check_choice
from frameweave.stores import Store, open_store
from frameweave.stores.memory.context import ContextCache, LocalCache
from frameweave.stores.memory.records import check_ttl
from frameweave.tools.router import unknown_tool
from frameweave.tools.web import Provider
from frameweave.tools.web.common.bodies import check_user_agent

from ..bt import BehaviourTree
from .grant import Grant, admit, call_schema
from .report import Checkpoint, Report, Stage, digest
from .request import ResearchRequest
from .stages import Board, Stages
from .targets import Target

DESCRIPTION = (
    "Search documents, knowledge bases or the web, and report exact quotes with the places they "
    "stand. The status is no-evidence if nothing bears on the question."
)
NOTHING_GRANTED = Grant()

_Folder = str | os.PathLike[str]
_RequestLike = ResearchRequest | Mapping[str, Any]


class Research(Duplex):
    """Answers a request with a `Report`. Repeating a request resumes it from its last commit.

    All of a run's state is in the store, so any process with the same store can finish it, given
    any documents that are still unread. Concurrent runs of a request get the same report.

    Raises `WrongTypeError` or `UsageError` for an invalid argument.

    Args:
        store: an open store, or an address to open along with this duplex.
        folder: where documents are. Nothing outside it is read.
        out: where tool calls publish, each in `out/TENANT/ID`.
        model: plans queries and picks quotes. Without one, they are ranked by their words.
        cache: a cache in front of the run's records, such as a `RedisCache`. The default is a
            `LocalCache`.
        targets: external knowledge, by name.
        providers: the search engines that a request may name.
        grant: what a tool call may access. None allows every tenant, key and origin.
        user_agent: the User-Agent with which pages are read. A provider has its own.
        retention: seconds after a run's first commit at which all its records expire, and its id
            is free again. By default they are kept.
    """

    kind = "research"
    accepts = (ToolCall,)
    idempotent = True

    def __init__(
        self,
        store: Store | str | os.PathLike[str],
        *,
        folder: _Folder | None = None,
        out: _Folder | None = None,
        model: Duplex | None = None,
        cache: ContextCache | None = None,
        targets: Mapping[str, Target] | None = None,
        providers: Iterable[Provider] = (),
        grant: Grant | None = NOTHING_GRANTED,
        name: str = "research",
        description: str = DESCRIPTION,
        max_concurrency: int = 8,
        timeout: float | None = None,
        user_agent: str | None = None,
        retention: float | None = None,
    ) -> None:
        if not isinstance(store, Store | str | os.PathLike):
            raise WrongTypeError(f"store must be a store or an address, not {type(store).__name__}")
        if not isinstance(grant, Grant | None):
            raise WrongTypeError(f"grant must be a Grant or None, not {type(grant).__name__}")
        cache = LocalCache() if cache is None else cache
        check_callable("the cache's put", getattr(cache, "put", None))
        for key, target in (targets := dict(targets or {})).items():
            check_callable(f"the search of the target {key!r}", getattr(target, "search", None))
        self._store = store
        self._out = _absolute(out)
        self._grant = grant
        self._retention = None if retention is None else check_ttl("retention", retention)
        self.description = description
        engines = {provider.name: provider for provider in providers}
        stages = Stages(
            _absolute(folder), model, cache, targets, engines, check_user_agent(user_agent)
        )
        self._schema = call_schema(grant, stages.engines)
        self._tree = BehaviourTree(
            stages.tree(), blackboard=Board, name=name, uses=stages.uses, transitions=False
        )
        super().__init__(
            name=name, max_concurrency=max_concurrency, timeout=timeout, uses=self._tree.uses
        )

    @overload
    async def run(
        self, request: _RequestLike, *, out: _Folder | None = None, stop_after: None = None
    ) -> Report: ...

    @overload
    async def run(
        self, request: _RequestLike, *, out: _Folder | None = None, stop_after: Stage
    ) -> Checkpoint: ...

    async def run(
        self, request: _RequestLike, *, out: _Folder | None = None, stop_after: Stage | None = None
    ) -> Report | Checkpoint:
        """Run a request for the host, which `grant` does not limit, and publish it in `out`.

        Returns a `Checkpoint` if `stop_after` is given. Raises `InputError` for a request that
        cannot run, `UsageError` for an unknown stage, and `CallError` for a run that failed. After
        an error or a cancellation, what was committed is kept for the next run.
        """
        if not isinstance(request, ResearchRequest):
            request = ResearchRequest.parse(request)
        async with self.lifespan() as store:
            return await self._run(store, request, _absolute(out), stop_after, None)

    def lifespan(self) -> AbstractAsyncContextManager[Store]:  # type: ignore[override]
        """Provide the store. One given by address is opened and closed here."""
        given = self._store
        return nullcontext(given) if isinstance(given, Store) else open_store(given)

    async def handle(self, request: ToolCall, call: Call) -> Report | Checkpoint:
        """Run a tool call's request, within `grant`.

        Raises `CallError` for another tool's name, an invalid or forbidden request, or a failed
        run.
        """
        if request.name != self.name:
            raise unknown_tool(request.name, [self.name])
        fields = dict(request.arguments)
        stop_after = fields.pop("stop_after", None) or fields.pop("stopAfter", None)
        try:
            return await self._run(call.state, admit(fields, self._grant), None, stop_after, call)
        except (InputError, UsageError) as error:
            raise CallError("invalid_arguments", str(error)) from None

    def describe(self, state: Any = None) -> Capabilities:
        """Describe this as one tool, whose schema offers only what `grant` allows."""
        spec = ToolSpec(self.name, self.description, self._schema, idempotent=True)
        return replace(super().describe(state), tools=(spec,))

    async def _run(
        self,
        store: Store,
        request: ResearchRequest,
        out: Path | None,
        stop_after: Stage | None,
        call: Call | None,
    ) -> Report | Checkpoint:
        if stop_after is not None:
            check_choice("stop_after", stop_after, get_args(Stage))
        if out is None and self._out is not None:
            out = self._out / _folder_name(request.tenant) / _folder_name(request.id)
        board = Board(
            request, store.memory.for_tenant(request.tenant), out, stop_after, self._retention
        )
        (await self._tree.run(board, call=call)).unwrap()
        return board.report if stop_after is None else Checkpoint(stage=stop_after)


def _absolute(folder: _Folder | None) -> Path | None:
    return None if folder is None else Path(folder).absolute()


def _folder_name(name: str) -> str:
    """Return a safe folder name that is unique to `name`, even on case-insensitive systems."""
    safe = re.sub(r"[^a-z0-9_-]", "_", name.lower())[:64]
    return name if safe == name else f"{safe}.{digest(name)[:16]}"
