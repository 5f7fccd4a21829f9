"""Finds the best passages that pass a filter, by the cheaper of two equivalent strategies.

A narrow filter is evaluated first, starting from its narrowest condition, and only its passages
are ranked. A broad one would cost more to evaluate than the ranking itself, so it is checked on a
shortlist of the best passages. If too few of those pass, the first way is taken after all.

A backend may plan the filters of text searches by itself, as SQLite's does.
"""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

from ..backends.protocol import PassageReader, Scored
from ..backends.where import EVERYTHING, Keys, Where, all_of
from ..filters import Filter
from ..model.results import PlanStep
from .resolver import Resolver, conjuncts, has_predicate, keys_of

RankFunction: TypeAlias = Callable[[Where, int], Awaitable[list[Scored]]]

SAMPLE_SIZE = 96
SAMPLED_CONDITIONS = 8
BROAD = 0.06
"""The share of a store from which checking a shortlist is cheaper than evaluating a filter."""


class Planner:
    """Applies one scope and one filter to any number of rankings of one snapshot."""

    def __init__(
        self, reader: PassageReader, resolver: Resolver, filter: Filter | None, *, enabled: bool
    ) -> None:
        self._reader = reader
        self._resolver = resolver
        self._enabled = enabled
        self._filters = conjuncts(filter)
        self._late = [part for part in self._filters if has_predicate(part)]
        self._scope: Where = EVERYTHING
        self._early: list[tuple[Filter, Where]] = []
        self._share = 0.0
        self._start: tuple[Filter | None, Where] | None = None
        self._where: Where | None = None
        self._estimated = False

    async def prepare(self) -> None:
        """Resolve the scope and filter. Call this first."""
        self._scope = await self._resolver.scope()
        for part in self._filters:
            if not has_predicate(part):
                self._early.append((part, await self._resolver.resolve(part, self._scope)))

    async def _estimate(self) -> None:
        """Try each condition on a sample. Only the scope is tried on passages outside it."""
        if self._estimated or not self._enabled or not (self._filters or self._scope != EVERYTHING):
            return
        self._estimated = True
        sample = Keys(frozenset(await self._reader.sample(SAMPLE_SIZE)))
        few = BROAD * len(sample.keys)
        passing = in_scope = await self._within(sample, self._scope)
        if self._scope != EVERYTHING and len(in_scope.keys) <= few:
            self._start = (None, self._scope)
            return
        fewest = few
        for part, where in self._early[:SAMPLED_CONDITIONS]:
            matching = await self._within(in_scope, where)
            passing = Keys(passing.keys & matching.keys)
            if len(matching.keys) < fewest:
                fewest, self._start = len(matching.keys), (part, where)
        rest = all_of(*(where for _, where in self._early[SAMPLED_CONDITIONS:]))
        passing = await self._within(passing, rest)
        self._share = len(passing.keys) / max(len(sample.keys), 1)

    async def _within(self, keys: Keys, where: Where) -> Keys:
        if where == EVERYTHING or not keys.keys:
            return keys
        return keys_of(await self._reader.select(all_of(keys, where)))

    async def best(
        self, rank: RankFunction, limit: int, *, by_text: bool = False
    ) -> tuple[list[Scored], str]:
        """Return the top `limit` passages that pass, and a description of the strategy used."""
        if not self._filters and self._scope == EVERYTHING:
            return await rank(EVERYTHING, limit), "all passages"
        delegated = by_text and getattr(self._reader, "plans_text_filters", False)
        if delegated and self._enabled and not self._late:
            how = "a shortlist checked against the filter, or else the passages that pass it"
            return await rank(await self._narrow(EVERYTHING), limit), how
        await self._estimate()
        if self._share >= BROAD and self._where is None:
            size = round((1.5 * limit + 8) / self._share) * (4 if self._late else 1)
            shortlist = await rank(EVERYTHING, size)
            likely = 2 * size // 3  # These are usually enough.
            best = await self._passing(shortlist[:likely])
            if len(best) < limit:
                best += await self._passing(shortlist[likely:])
            if len(best) >= limit or len(shortlist) < size:
                return best[:limit], "a shortlist, then checked against the filter"
        return await rank(await self.where(), limit), "the passages that pass the filter"

    async def _passing(self, rows: list[Scored]) -> list[Scored]:
        if not rows:
            return []
        passed = keys_of(await self._reader.select(await self._narrow(keys_of(rows)))).keys
        return [row for row in rows if row.key in passed]

    async def where(self) -> Where:
        """The scope and the whole filter as one condition."""
        if self._where is None:
            start: Where = EVERYTHING
            if self._start and len(self._early) + (self._scope != EVERYTHING) > 1:
                start = keys_of(await self._reader.select(self._start[1]))
            self._where = await self._narrow(start)
        return self._where

    async def _narrow(self, start: Where) -> Where:
        early = all_of(start, self._scope, *(where for _, where in self._early))
        return await self._resolver.narrow(early, self._late)

    async def explain(self) -> list[PlanStep]:
        """Return the filter's steps with exact counts. Only `explain=True` pays for these."""

        async def count(where: Where) -> int:
            return (await self._reader.totals(where)).passages

        await self._estimate()
        steps = [PlanStep("search", "every passage in reach", await count(self._scope))]
        first = self._start[0] if self._start else None
        for part, where in sorted(self._early, key=lambda pair: pair[0] is not first):
            action = "look up" if part is first else "check"
            steps.append(PlanStep(action, str(part), await count(all_of(self._scope, where))))
        where = all_of(self._scope, *(where for _, where in self._early))
        for part in self._late:
            where = await self._resolver.narrow(where, [part])
            steps.append(PlanStep("call", str(part), await count(where)))
        if len(self._filters) > 1:
            steps.append(PlanStep("keep", "what meets every condition", await count(where)))
        return steps
