"""Reads a request's sources. Each successful fetch is committed, so it is never repeated."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast, get_args
from urllib.parse import quote

import msgspec
from anyio import to_thread
from msgspec import Struct

from frameweave.combinators import Duplex, map_async, source
from frameweave.frames import CallError, InputError, ToolCall, ToolResult
from frameweave.stores import Memory, StoreUnavailableError

from ..bt import Run
from .archive import Archive
from .fetching import FETCHES_AT_ONCE, Fetched
from .knowledge import read_knowledge
from .report import Evidence, Failure, Label, Location, digest
from .request import ResearchRequest
from .targets import Row
from .texts import SourceText, read_document, sanitize

MAX_TOTAL = 32_000_000
"""Characters of all the sources of one run."""

_FAILURES_SHOWN = 5


class Gathered(Struct, frozen=True):
    """What the evidence stage commits."""

    evidence: tuple[Evidence, ...]
    failures: tuple[Failure, ...]


class Gathering:
    """The sources that one run has read so far, in an order that never depends on timing.

    A source that fails is recorded in `failures`. Reading raises `InputError` if the sources exceed
    `MAX_TOTAL`, and `StoreUnavailableError` if the run's own store is down.
    """

    def __init__(self, request: ResearchRequest, archive: Archive, tools: Duplex) -> None:
        self._request = request
        self._archive = archive
        self._tools = tools
        self._sources: dict[Label, dict[object, SourceText]] = {k: {} for k in get_args(Label)}
        self._failures: dict[tuple[Label, str], Failure] = {}
        self._retryable = True
        self._size = 0
        self._local_read = False

    @property
    def sources(self) -> list[SourceText]:
        """The texts read so far, grouped by kind."""
        return [found for kind in self._sources.values() for found in kind.values()]

    @property
    def failures(self) -> tuple[Failure, ...]:
        """The sources that failed, sorted by kind and URI."""
        return tuple(self._failures[key] for key in sorted(self._failures))

    def check(self, *, found: bool) -> None:
        """Raise `CallError` if a source failed, unless both `allow_partial` and `found`."""
        if not (failures := self.failures) or (self._request.allow_partial and found):
            return
        details = [f"{failure.uri}: {failure.message}" for failure in failures[:_FAILURES_SHOWN]]
        if len(failures) > len(details):
            details.append(f"and {len(failures) - len(details):,} more")
        lead = "a source failed" if len(failures) == 1 else f"{len(failures):,} sources failed"
        if self._request.allow_partial:
            lead += ", and no evidence is left"
        raise CallError("source_failed", f"{lead}: {'; '.join(details)}", self._retryable)

    async def read_local(self, folder: Path | None, memory: Memory) -> None:
        """Read the documents and the internal knowledge. Later calls do nothing."""
        if self._local_read:
            return
        self._local_read = True
        for name in self._request.sources.documents:
            with self._recording_failure("document", name):
                self._add(name, await to_thread.run_sync(read_document, folder, name))
        for key in self._request.sources.keys:
            with self._recording_failure("knowledge-internal", f"memory:{key}"):
                self._add(key, await read_knowledge(memory, key))

    async def search_targets(self, run: Run, names: Iterable[str], queries: Sequence[str]) -> None:
        """Search each named target for each query, and add the rows as sources."""
        asked = [(name, query) for name in names for query in queries]
        calls = [{"name": n, "query": q, "tenant": self._request.tenant} for n, q in asked]
        replies = await self._fetch_all(run, "search_target", calls)
        for (name, query), reply in zip(asked, replies, strict=True):
            with self._recording_failure("knowledge-external", f"target:{name}"):
                for row in reply.unwrap().rows:
                    self._add((name, row), _row_source(name, row)).found_by.append(query)

    async def read_web(self, run: Run, queries: Sequence[str]) -> None:
        """Add the request's URLs as sources, and the pages that its engine finds for `queries`."""
        named, origins = self._request.sources, list(self._request.allowed_origins)
        urls = dict.fromkeys(named.urls)
        searches = [{"engine": named.engine, "query": q, "origins": origins} for q in queries]
        for reply in await self._fetch_all(run, "search_web", searches if named.engine else []):
            with self._recording_failure("web", f"search:{named.engine}"):
                urls |= dict.fromkeys(reply.unwrap().urls)
        pages = [{"url": url, "origins": origins} for url in urls]
        for url, reply in zip(urls, await self._fetch_all(run, "read_page", pages), strict=True):
            with self._recording_failure("web", url):
                page: Fetched = reply.unwrap()
                (end,) = page.urls
                self._add(end, SourceText("web", end, page.title, page.text, Location(url=end)))

    async def _fetch_all(
        self, run: Run, tool: str, calls: list[dict[str, Any]]
    ) -> list[ToolResult]:
        async def fetch(call: ToolCall) -> ToolResult:
            name = "fetch:" + digest(msgspec.json.encode([tool, call.arguments]).decode())
            if (fetched := await self._archive.load(name, Fetched)) is None:
                reply = await run.call(self._tools, call)
                if reply.error is not None:
                    return reply  # It is not committed, so the next run retries it.
                fetched = await self._archive.commit(name, cast(Fetched, reply.value))
            self._count(len(fetched.text) + sum(len(row.text) for row in fetched.rows))
            return ToolResult(call.call_id, fetched)

        flow = source([ToolCall(tool, arguments) for arguments in calls])
        return await (flow | map_async(fetch, concurrency=FETCHES_AT_ONCE)).collect()

    def _add(self, key: object, found: SourceText) -> SourceText:
        if found.label in ("document", "knowledge-internal"):
            self._count(len(found.text))
        return self._sources[found.label].setdefault(key, found)

    def _count(self, characters: int) -> None:
        self._size += characters
        if self._size > MAX_TOTAL:
            raise InputError(f"the sources hold more than {MAX_TOTAL:,} characters: name fewer")

    @contextmanager
    def _recording_failure(self, label: Label, uri: str) -> Iterator[None]:
        try:
            yield
        except StoreUnavailableError:
            raise  # The run's own database is down, which is not a failure of the source.
        except CallError as error:
            self._retryable &= error.retryable
            failure = Failure(label, uri, error.code, sanitize(error.message[:500]))
            self._failures.setdefault((label, uri), failure)


def _row_source(target: str, row: Row) -> SourceText:
    uri = "target:" + "/".join(quote(part, safe="") for part in (target, row.table, row.row))
    location = Location(target=target, table=row.table, row=row.row, column=row.column)
    return SourceText("knowledge-external", uri, row.title, row.text, location)
