"""Reading a request's sources. Each fetch is committed by itself, and so is never made again."""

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
from .texts import Source, plain, read_document, whole

MAX_TOTAL = 32_000_000
"""Characters of all the sources of one run."""

_FAILURES_SHOWN = 5


class Gathered(Struct, frozen=True):
    evidence: tuple[Evidence, ...]
    failures: tuple[Failure, ...]


class Gathering:
    """What one run has read so far. The order of its results never depends on timing."""

    def __init__(self, request: ResearchRequest, archive: Archive, tools: Duplex) -> None:
        self._request = request
        self._archive = archive
        self._tools = tools
        self._sources: dict[Label, dict[object, Source]] = {label: {} for label in get_args(Label)}
        self._failures: dict[tuple[Label, str], Failure] = {}
        self._retryable = True
        self._size = 0
        self._read_own = False

    @property
    def sources(self) -> list[Source]:
        return [found for kind in self._sources.values() for found in kind.values()]

    @property
    def failures(self) -> tuple[Failure, ...]:
        return tuple(self._failures[key] for key in sorted(self._failures))

    def check(self, *, found: bool) -> None:
        """Raise if a source has failed, unless that is allowed and something was `found`."""
        if not (failures := self.failures) or (self._request.allow_partial and found):
            return
        said = [f"{failure.uri}: {failure.message}" for failure in failures[:_FAILURES_SHOWN]]
        if len(failures) > len(said):
            said.append(f"and {len(failures) - len(said):,} more")
        lead = "a source failed" if len(failures) == 1 else f"{len(failures):,} sources failed"
        if self._request.allow_partial:
            lead += ", and no evidence is left"
        raise CallError("source_failed", f"{lead}: {'; '.join(said)}", self._retryable)

    async def read_own(self, folder: Path | None, memory: Memory) -> None:
        """Read the documents and the internal knowledge, once."""
        if self._read_own:
            return
        self._read_own = True
        for name in self._request.sources.documents:
            with self._trying("document", name):
                if folder is None:
                    raise InputError("the request has documents, and the host has given no folder")
                self._add(name, await to_thread.run_sync(read_document, folder, name))
        for key in self._request.sources.keys:
            with self._trying("knowledge-internal", f"memory:{key}"):
                self._add(key, await read_knowledge(memory, key))

    async def search_targets(self, run: Run, names: Iterable[str], queries: Sequence[str]) -> None:
        asked = [(name, query) for name in names for query in queries]
        calls = [{"name": n, "query": q, "tenant": self._request.tenant} for n, q in asked]
        replies = await self._fetch_all(run, "search_target", calls)
        for (name, query), reply in zip(asked, replies, strict=True):
            with self._trying("knowledge-external", f"target:{name}"):
                for row in reply.unwrap().rows:
                    self._add((name, row), _row_source(name, row)).found_by.append(query)

    async def read_web(self, run: Run, queries: Sequence[str]) -> None:
        named, origins = self._request.sources, list(self._request.allowed_origins)
        urls = dict.fromkeys(named.urls)
        searches = [{"engine": named.engine, "query": q, "origins": origins} for q in queries]
        for reply in await self._fetch_all(run, "search_web", searches if named.engine else []):
            with self._trying("web", f"search:{named.engine}"):
                urls |= dict.fromkeys(reply.unwrap().urls)
        pages = [{"url": url, "origins": origins} for url in urls]
        for url, reply in zip(urls, await self._fetch_all(run, "read_page", pages), strict=True):
            with self._trying("web", url):
                page: Fetched = reply.unwrap()
                (end,) = page.urls
                self._add(end, Source("web", end, page.title, plain(page.text), Location(url=end)))

    async def _fetch_all(
        self, run: Run, tool: str, calls: list[dict[str, Any]]
    ) -> list[ToolResult]:
        async def fetch(call: ToolCall) -> ToolResult:
            name = "fetch:" + digest(msgspec.json.encode([tool, call.arguments]).decode())
            if (fetched := await self._archive.load(name, Fetched)) is None:
                reply = await run.call(self._tools, call)
                if reply.error is not None:
                    return reply  # It is not committed, so the next run tries again.
                fetched = await self._archive.commit(name, cast(Fetched, reply.value))
            self._count(len(fetched.text) + sum(len(row.text) for row in fetched.rows))
            return ToolResult(call.call_id, fetched)

        flow = source([ToolCall(tool, arguments) for arguments in calls])
        replies = await (flow | map_async(fetch, concurrency=FETCHES_AT_ONCE)).collect()
        return cast(list[ToolResult], replies)

    def _add(self, key: object, found: Source) -> Source:
        if found.label in ("document", "knowledge-internal"):
            self._count(len(found.text))
        return self._sources[found.label].setdefault(key, found)

    def _count(self, characters: int) -> None:
        self._size += characters
        if self._size > MAX_TOTAL:
            raise InputError(f"the sources hold more than {MAX_TOTAL:,} characters: name fewer")

    @contextmanager
    def _trying(self, label: Label, uri: str) -> Iterator[None]:
        try:
            yield
        except StoreUnavailableError:
            raise  # The run's own database is down, which no report should put down to a source.
        except CallError as error:
            self._retryable &= error.retryable
            failure = Failure(label, uri, error.code, whole(error.message[:500]))
            self._failures.setdefault((label, uri), failure)


def _row_source(target: str, row: Row) -> Source:
    uri = "target:" + "/".join(quote(part, safe="") for part in (target, row.table, row.row))
    location = Location(target=target, table=row.table, row=row.row, column=row.column)
    return Source("knowledge-external", uri, row.title, plain(row.text), location)
