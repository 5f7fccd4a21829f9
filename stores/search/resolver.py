"""Turns filters into backend conditions, evaluating the parts that a database cannot."""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

from frameweave.frames import UsageError

from ..backends.protocol import Scored, Snapshot
from ..backends.where import EVERYTHING, NOTHING, AllOf, AnyOf, Keys, Not, Where, all_of
from ..filters import (
    AndFilter,
    FieldFilter,
    Filter,
    GraphFilter,
    HeadingFilter,
    NotFilter,
    OrFilter,
    PredicateFilter,
    SpatialFilter,
    TemporalFilter,
    TextFilter,
    TreeFilter,
)
from ..filters.arguments import did_you_mean
from ..model.results import Hit
from ..model.terms import search_terms
from .headings import under_heading
from .languages import IndexLanguages, with_every_word

Predicates: TypeAlias = Mapping[str, Callable[..., object]]

PREDICATE_BATCH = 256


class Resolver:
    """Resolves filters against one snapshot, within one scope."""

    def __init__(
        self,
        reader: Snapshot,
        predicates: Predicates,
        scope: Sequence[Filter],
        languages: IndexLanguages,
    ):
        self._reader = reader
        self._predicates = predicates
        self._scope = scope
        self._resolved_scope: Where | None = None
        self._index_languages = languages
        self._languages: tuple[str, ...] = ()

    async def languages(self) -> tuple[str, ...]:
        """Return the languages of the index, in each of which a query's words are looked for."""
        self._languages = self._languages or await self._index_languages.of(self._reader)
        return self._languages

    async def scope(self) -> Where:
        """Return the condition for the scope. Each nested scope is resolved within the outer."""
        if self._resolved_scope is None:
            self._resolved_scope = EVERYTHING
            if self._scope:
                outer = Resolver(
                    self._reader, self._predicates, self._scope[:-1], self._index_languages
                )
                parts = conjuncts(self._scope[-1])
                self._resolved_scope = await outer.narrow(await outer.scope(), parts)
        return self._resolved_scope

    async def narrow(self, where: Where, filters: Sequence[Filter]) -> Where:
        """`where` and all the filters. Predicates come last, so that they see few passages."""
        for filter in sorted(filters, key=has_predicate):
            where = all_of(where, await self.resolve(filter, where))
        return where

    async def resolve(self, filter: Filter, among: Where) -> Where:
        """A condition that agrees with `filter` on the passages in `among`.

        Raises `UsageError` for an unknown filter class. A predicate's exceptions pass through.
        """
        match filter:
            case AndFilter(parts) | OrFilter(parts):
                resolved = tuple([await self.resolve(part, among) for part in parts])
                return AllOf(resolved) if isinstance(filter, AndFilter) else AnyOf(resolved)
            case NotFilter(part):
                return Not(await self.resolve(part, among))
            case TextFilter():
                return await self._text(filter)
            case HeadingFilter(query):
                return await under_heading(self._reader, query, among, await self.languages())
            case PredicateFilter():
                return await self._passing(filter, among)
            case TemporalFilter():
                return GraphFilter(temporal=filter)
            case SpatialFilter():
                return GraphFilter(spatial=filter)
            case GraphFilter() | TreeFilter() | FieldFilter():
                return filter
        raise UsageError(f"a store cannot evaluate a {type(filter).__name__}")

    async def _text(self, filter: TextFilter) -> Where:
        languages = await self.languages()
        words = with_every_word(filter.query, languages)
        if filter.limit is None or words == NOTHING:
            return words
        terms, where = search_terms(filter.query, languages), all_of(await self.scope(), words)
        return keys_of(await self._reader.rank_text(terms, where, filter.limit))

    async def _passing(self, filter: PredicateFilter, among: Where) -> Keys:
        function = self._predicates[filter.name]

        def passing(hits: dict[int, Hit]) -> list[int]:
            return [key for key, hit in hits.items() if filter.passes(function, hit)]

        keys = [row.key for row in await self._reader.select(among)]
        passed: list[int] = []
        for start in range(0, len(keys), PREDICATE_BATCH):
            hits = await self._reader.hits(keys[start : start + PREDICATE_BATCH])
            passed += await asyncio.to_thread(passing, hits)
        return Keys(frozenset(passed))


def keys_of(rows: Sequence[Scored]) -> Keys:
    """Return the condition that selects exactly these passages."""
    return Keys(frozenset(row.key for row in rows))


def conjuncts(filter: Filter | None) -> list[Filter]:
    """Flatten nested ANDs into a list of filters that must all hold."""
    if isinstance(filter, AndFilter):
        return [leaf for part in filter.filters for leaf in conjuncts(part)]
    return [] if filter is None else [filter]


def has_predicate(filter: Filter | None) -> bool:
    """Whether the filter has a predicate at any depth."""
    return any(True for _ in _predicates_in(filter))


def check_predicates(filter: Filter | None, predicates: Predicates) -> None:
    """Raise `UsageError` for an unknown predicate or wrong arguments, without calling any."""
    for part in _predicates_in(filter):
        if part.name not in predicates:
            known = f"Registered: {', '.join(sorted(predicates)) or 'none'}."
            hint = did_you_mean(part.name, predicates) or known
            raise UsageError(f"no predicate is registered as {part.name!r}. {hint}")
        try:
            part.passes(inspect.signature(predicates[part.name]).bind, None)
        except TypeError as error:
            raise UsageError(f"wrong args for the predicate {part.name!r}: {error}") from None
        except ValueError:
            pass  # Some built-in functions have no signature to check.


def _predicates_in(filter: Filter | None) -> Iterator[PredicateFilter]:
    match filter:
        case AndFilter(parts) | OrFilter(parts):
            for part in parts:
                yield from _predicates_in(part)
        case NotFilter(part):
            yield from _predicates_in(part)
        case PredicateFilter():
            yield filter
