"""One search: candidates from text and vectors, rank fusion, and a cap for each document."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from frameweave.frames import UsageError, WrongTypeError
from frameweave.frames.checks import check_choice, check_count

from ..backends.protocol import PassageReader, Scored
from ..model.results import Plan, PlanStep, SearchQuery, SearchResult
from ..model.vectors import Vector
from .literals import TextRanker
from .planner import Planner, RankFunction
from .resolver import Resolver, keys_of

MAX_LIMIT = 100_000
HYBRID_CANDIDATES = 100
FUSION_K = 60
"""The usual constant of reciprocal rank fusion: the larger, the less first place counts."""

RANKERS = {"text": ("text",), "vector": ("vector",), "hybrid": ("text", "vector")}


def check_search(request: SearchQuery) -> None:
    """Raise `UsageError` or `WrongTypeError` for an invalid option. The filter is not checked."""
    if not isinstance(request.query, str):
        raise WrongTypeError(f"query must be text, not {type(request.query).__name__}")
    if request.mode is not None:
        check_choice("mode", request.mode, RANKERS)
    for name in ("limit", "per_document", "candidate_limit"):
        value = getattr(request, name)
        if (value is not None or name == "limit") and check_count(name, value) > MAX_LIMIT:
            raise UsageError(f"{name} must be at most {MAX_LIMIT:,}, not {value:,}")
    if request.candidate_stores is not None:
        if not request.candidate_stores:
            raise UsageError("candidate_stores must name 'text', 'vector' or both")
        for store in request.candidate_stores:
            check_choice("each of candidate_stores", store, RANKERS["hybrid"])


class Search:
    """One search of one snapshot. In the mode `"filter"`, passages come in stored order."""

    def __init__(
        self,
        reader: PassageReader,
        resolver: Resolver,
        planner: Planner,
        request: SearchQuery,
        *,
        mode: str,
        terms: Sequence[str],
        languages: Sequence[str],
        vector: Vector | None,
    ) -> None:
        self._reader = reader
        self._planner = planner
        self._request = request
        self._mode = mode
        self._terms = terms
        self._text = TextRanker(reader, resolver, request.query, languages)
        self._rankers: dict[str, RankFunction] = {
            "filter": reader.select,
            "text": self._text.rank,
        }
        if vector is not None:
            self._rankers["vector"] = partial(reader.rank_vector, vector)
        self._ranked_by = RANKERS.get(mode, ("filter",))
        chosen = None if mode == "filter" else request.candidate_stores
        self._sources = tuple(dict.fromkeys(chosen or self._ranked_by))
        self._steps: list[PlanStep] = []

    async def run(self) -> SearchResult:
        """Rank candidates, and fetch more until `limit` is filled or no more may be fetched."""
        request = self._request
        plain = len(self._ranked_by) == 1 and self._sources == self._ranked_by
        depth = request.limit * (4 if request.per_document else 1)
        depth = request.candidate_limit or (depth if plain else max(depth, HYBRID_CANDIDATES))
        while True:
            ranking, cut = await self._rank(depth)
            best = _cap(ranking, request.per_document)[: request.limit]
            if len(best) == request.limit or not cut or request.candidate_limit:
                break
            depth *= 4
        hits = await self._reader.hits([row.key for row in best])
        return SearchResult(
            tuple(replace(hits[row.key], score=row.score) for row in best),
            # A single ranking that is read up to `limit` has omitted nothing that was requested.
            () if plain and not request.candidate_limit else cut,
            await self._plan(len(best)) if request.explain else None,
        )

    async def _rank(self, depth: int) -> tuple[list[Scored], tuple[str, ...]]:
        """The ranking of `depth` candidates from each source, and the sources that had more."""
        self._steps.clear()
        found: dict[str, list[Scored]] = {}
        cut = []
        for name in self._sources:
            rows, how = await self._planner.best(
                self._rankers[name], depth + 1, by_text=name == "text"
            )
            found[name] = rows[:depth]
            if len(rows) > depth:
                cut.append(name)
            action = ("list", how) if name == "filter" else ("rank", f"by {name}: {how}")
            self._steps.append(PlanStep(*action, len(found[name])))
        if len(found) == 1 and self._sources == self._ranked_by:
            return found[self._sources[0]], tuple(cut)
        pool = keys_of([row for rows in found.values() for row in rows])
        rankings = {}
        for name in self._ranked_by:
            # A source that does not rank adds candidates, which the others must then rank too.
            if name in found and set(found) <= set(self._ranked_by):
                rankings[name] = found[name]
            else:
                rankings[name] = await self._rankers[name](pool, len(pool.keys))
                self._steps.append(PlanStep("rank", f"by {name}: the candidates", len(pool.keys)))
        if len(rankings) == 1:
            return rankings[self._ranked_by[0]], tuple(cut)
        self._steps.append(PlanStep("fuse", "by reciprocal rank", len(pool.keys)))
        return fuse(rankings, self._text.held), tuple(cut)

    async def _plan(self, hits: int) -> Plan:
        cap = self._request.per_document
        last = PlanStep(
            "return", f"the best, at most {cap} a document" if cap else "the best", hits
        )
        steps = (*await self._planner.explain(), *self._steps, last)
        return Plan(self._mode, tuple(self._terms), steps)


def fuse(rankings: Mapping[str, Sequence[Scored]], bonuses: Mapping[int, int]) -> list[Scored]:
    """Reciprocal rank fusion, which needs no common scale for BM25 and cosine.

    A fused score is below 1, so a bonus puts a passage ahead of all with a smaller one.
    """
    scores: dict[tuple[int, int], float] = {}
    for ranking in rankings.values():
        for place, row in enumerate(ranking, FUSION_K + 1):
            scores[row.key, row.document] = scores.get((row.key, row.document), 0) + 1 / place
    fused = [
        Scored(key, document, score + bonuses.get(key, 0))
        for (key, document), score in scores.items()
    ]
    return sorted(fused, key=lambda row: (-row.score, row.key))


def _cap(ranking: list[Scored], per_document: int | None) -> list[Scored]:
    if per_document is None:
        return ranking
    seen: Counter[int] = Counter()
    kept = []
    for row in ranking:
        seen[row.document] += 1
        if seen[row.document] <= per_document:
            kept.append(row)
    return kept
