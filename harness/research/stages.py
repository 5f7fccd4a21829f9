"""The behaviour tree of a research run. A committed stage is restored instead of repeated."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from anyio import to_thread

from frameweave.combinators import Duplex
from frameweave.frames import CallError, InputError, Progress
from frameweave.frames.errors import needs_extra
from frameweave.stores import Memory
from frameweave.stores.memory.context import ContextCache
from frameweave.tools.web import Provider

from ..bt import Action, Condition, Node, Parallel, Run, Selector, Sequence
from .archive import Archive
from .evidence import best_passages, find_occurrences
from .fetching import fetch_tools
from .gathering import Gathered, Gathering
from .planning import QueryPlan, Send, fixed_plan, plan_by_model, plan_by_words
from .publishing import publish
from .quotes import pick_by_model, pick_by_words
from .report import Finding, Report, Stage, status_of
from .request import ResearchRequest
from .targets import Target
from .texts import find_document


@dataclass
class Board:
    """The blackboard of one run. The last three fields hold what their stages committed."""

    request: ResearchRequest
    memory: Memory
    out: Path | None
    stop_after: Stage | None
    retention: float | None
    archive: Archive = field(init=False)
    gathering: Gathering = field(init=False)
    queries: QueryPlan = field(init=False)
    evidence: Gathered = field(init=False)
    report: Report = field(init=False)


class Stages:
    """The steps of a run, using the folder, model, targets and providers that the host gave."""

    def __init__(
        self,
        folder: Path | None,
        model: Duplex | None,
        cache: ContextCache,
        targets: Mapping[str, Target],
        providers: Mapping[str, Provider],
        user_agent: str,
    ) -> None:
        self._folder = folder
        self._model = model
        self._cache = cache
        self._targets = sorted(targets)
        self.engines = sorted(providers)
        self._tools = fetch_tools(targets, providers, user_agent)
        self.uses = (self._tools,) if model is None else (self._tools, model)

    def tree(self) -> Node:
        """Return the root of a tree that plans queries, gathers evidence, quotes and publishes."""
        sources = _step(self._read_own), _step(self._search_targets), _step(self._read_web)
        gather = Sequence(Parallel(*sources, name="sources"), _step(self._select), name="gather")
        report = Sequence(
            _stage("report", Report, _step(self._quote)), _step(self._publish), name="finish"
        )
        evidence = Sequence(
            _stage("evidence", Gathered, gather), _unless_stopped("evidence", report), name="search"
        )
        return Sequence(
            _step(self._archive_request),
            _stage("queries", QueryPlan, _step(self._plan)),
            _unless_stopped("queries", evidence),
            name="stages",
        )

    async def _archive_request(self, board: Board) -> None:
        if not await Archive.exists(board.memory, board.request):
            # Checked before the id is bound, so that an impossible request does not use it up.
            await to_thread.run_sync(self._check_sources, board.request)
        board.archive = await Archive.open(
            board.memory, self._cache, board.request, board.retention
        )
        board.gathering = Gathering(board.request, board.archive, self._tools)

    async def _plan(self, board: Board, run: Run) -> None:
        request, gathering = board.request, board.gathering
        if (plan := fixed_plan(request)) is None and self._model is not None:
            plan = await plan_by_model(request, _sender(run, self._model))
        elif plan is None:
            await self._read_own(board)
            gathering.check(found=True)
            plan = await to_thread.run_sync(plan_by_words, request, gathering.sources)
        board.queries = await board.archive.commit("queries", plan)

    async def _read_own(self, board: Board) -> None:
        await board.gathering.read_local(self._folder, board.memory)

    async def _search_targets(self, board: Board, run: Run) -> None:
        if board.request.sources.external:
            self._check_targets()
            await board.gathering.search_targets(run, self._targets, board.queries.queries)

    async def _read_web(self, board: Board, run: Run) -> None:
        self._check_web(board.request)
        await board.gathering.read_web(run, board.queries.queries)

    async def _select(self, board: Board) -> None:
        request, gathering, queries = board.request, board.gathering, board.queries.queries
        sources = gathering.sources
        gathering.check(found=True)
        if request.mode == "source-location":
            evidence = await to_thread.run_sync(find_occurrences, sources, request.query)
        else:
            evidence = await to_thread.run_sync(best_passages, sources, queries, request.question)
        gathering.check(found=bool(evidence))
        # Snapshots first, so that committed evidence always has them.
        cited = {item.snapshot for item in evidence}
        for text in dict.fromkeys(source.text for source in sources if source.snapshot in cited):
            await board.archive.save_snapshot(text)
        gathered = Gathered(evidence, gathering.failures)
        board.evidence = await board.archive.commit("evidence", gathered)

    async def _quote(self, board: Board, run: Run) -> None:
        request, queries = board.request, board.queries.queries
        evidence, failures = board.evidence.evidence, board.evidence.failures
        if request.mode == "source-location" or not evidence:
            findings = tuple(Finding(item.id, item.text) for item in evidence)
        elif self._model is None:
            findings = pick_by_words(request.question, queries, evidence)
        else:
            findings = await pick_by_model(request.question, evidence, _sender(run, self._model))
        status, question = status_of(findings, failures), request.question or request.query
        report = Report(request.id, status, question, queries, evidence, findings, failures)
        board.report = await board.archive.commit("report", report)

    async def _publish(self, board: Board) -> None:
        if board.out is not None:
            cited = dict.fromkeys(item.snapshot for item in board.report.evidence)
            snapshots = {hashed: await board.archive.snapshot(hashed) for hashed in cited}
            await to_thread.run_sync(publish, board.report, snapshots, board.out)

    def _check_sources(self, request: ResearchRequest) -> None:
        for name in request.sources.documents:
            with suppress(CallError):  # A source's failure, which `allow_partial` may permit.
                find_document(self._folder, name)
        if request.sources.external:
            self._check_targets()
        self._check_web(request)

    def _check_targets(self) -> None:
        if not self._targets:
            raise InputError("the request needs external knowledge, and no targets are registered")

    def _check_web(self, request: ResearchRequest) -> None:
        engine = request.sources.engine
        if engine and engine not in self.engines:
            known = ", ".join(self.engines) or "none"
            raise InputError(f"there is no search engine {engine!r} here; there is: {known}")
        if engine or request.sources.urls:
            with needs_extra("web"):
                import_module("httpx2")


def _sender(run: Run, model: Duplex) -> Send:
    # Unchecked quotes must not reach the caller, so the model's deltas stop here.
    return partial(run.call, model, forward=False)


def _step(function: Callable[..., Awaitable[Any]]) -> Action:
    # Nothing is caught: a selector would mistake an outage for an uncommitted stage.
    return Action(function, catch=(), name=function.__name__.lstrip("_"))


def _stage(name: str, shape: type[object], work: Node) -> Node:
    """Restore a stage from the archive, or run `work` to commit it. Then report progress."""

    async def restore(board: Board) -> bool:
        if (value := await board.archive.load(name, shape)) is not None:
            setattr(board, name, value)
        return value is not None

    async def announce(board: Board, run: Run) -> None:
        await run.emit(Progress(run.call_id, f"{name} committed"))

    return Sequence(Selector(_step(restore), work, name="once"), _step(announce), name=name)


def _unless_stopped(stage: Stage, rest: Node) -> Node:
    stop = Condition(lambda board: board.stop_after == stage, name="stop")
    return Selector(stop, rest, name=f"after_{stage}")
