"""Text search: scores from the term index, and filters from SQL.

Scoring every match costs less than evaluating most filters. So a filter is tried on the best
matches first, and is evaluated in full, and then remembered, only if too few of them pass.
"""

import json
from collections.abc import Collection, Sequence
from sqlite3 import Connection, Cursor

import numpy as np

from ..protocol import Posting, Scored, State
from ..sql.conditions import SqlBuilder
from ..sql.snapshot import STATE, sample_query, to_state
from ..where import EVERYTHING, AllOf, AnyOf, Keys, Not, Terms, Where, all_of
from .blocks import Array
from .conditions import Holding, SqliteBuilder, can_look_up
from .filter_cache import FilterCache, Passing
from .format_1 import Fts5Index
from .term_index import SegmentIndex, TermIndex

SHORTLISTS = (2, 8, 24)
"""How many of the best matches have been tried after each round, as multiples of the limit."""
SAMPLE_SIZE = 96
SAMPLED_CONDITIONS = 8
NARROW = 0.06
"""Up to this share of a store, checking the passages of one condition beats looking up all."""
CATCH_UP_KEYS = 10_000
"""With more new keys than this, a remembered filter is evaluated afresh."""


class FullText:
    """What all readers of a file share: the latest term index, and the remembered filters."""

    def __init__(self) -> None:
        self._latest: tuple[int, SegmentIndex | None] = (-1, None)
        self.filters = FilterCache()

    def index(self, db: Connection, version: int) -> TermIndex:
        """Return the term index of the version that the connection is reading."""
        latest_version, index = self._latest
        if db.execute("PRAGMA user_version").fetchone()[0] == 1:
            return Fts5Index()
        if index is None or version != latest_version:
            index = SegmentIndex(db, index)
            if version > self._latest[0]:
                self._latest = (version, index)
        return index


class TextReader:
    """The queries that need terms, in one read transaction. Most implement `Snapshot`'s."""

    def __init__(self, db: Connection, shared: FullText) -> None:
        self._db = db
        self._shared = shared
        self._filters = shared.filters
        self._loaded: TermIndex | None = None
        self._version, self._last_key = db.execute("SELECT version, last_key FROM state").fetchone()

    @property
    def _index(self) -> TermIndex:
        """Not loaded until a query needs terms."""
        if self._loaded is None:
            self._loaded = self._shared.index(self._db, self._version)
        return self._loaded

    def execute(self, sql: SqlBuilder, query: str) -> Cursor:
        """Run a query whose condition may have terms."""
        values = {
            name: self._keys_json(value) if isinstance(value, Holding) else value
            for name, value in sql.values.items()
        }
        return self._db.execute(query, values)

    def _keys_json(self, wanted: Holding) -> str:
        keys = self._index.holding(self._db, wanted.terms)
        if wanted.among is not None:
            keys = keys[self._matches(keys, Keys(wanted.among))]
        return json.dumps(keys.tolist())

    def first_holding(self, terms: Collection[str], limit: int | None) -> list[Scored]:
        """`select` for a condition that is only terms."""
        keys = self._index.holding(self._db, terms)[:limit]
        return self._passing(keys, np.zeros(len(keys)), EVERYTHING)

    def state(self) -> State:
        return to_state(*self._db.execute(STATE).fetchone())

    def vocabulary(self, prefixes: Collection[str]) -> set[str]:
        return {term for prefix in prefixes for term in self._index.vocabulary(self._db, prefix)}

    def postings(self, term: str, where: Where) -> list[Posting]:
        keys, *counts = (column.tolist() for column in self._index.occurrences(self._db, term))
        counted = dict(zip(keys, zip(*counts, strict=True), strict=True))
        sql = SqliteBuilder(all_of(Keys(frozenset(keys)), where))
        query = f"""SELECT p.key, p.length, p.parent, section.length FROM passages p
            CROSS JOIN branches section ON section.key = p.parent WHERE {sql} ORDER BY p.key"""
        return [Posting(row[0], *counted[row[0]], *row[1:]) for row in self.execute(sql, query)]

    def rank(self, terms: Sequence[str], where: Where, limit: int) -> list[Scored]:
        keys, scores = self._index.score(self._db, terms)
        parts = where.parts if isinstance(where, AllOf) else (where,)
        for part in filter(_needs_no_sql, parts):
            kept = self._matches(keys, part)
            keys, scores = keys[kept], scores[kept]
        where = all_of(*(part for part in parts if not _needs_no_sql(part)))
        if where == EVERYTHING:
            return self._best(keys, scores, limit)
        name = self._filters.name(where)
        known = self._filters.get(name, self._version)
        if known is None or known.keys is None:
            if (best := self._from_shortlist(keys, scores, where, limit)) is not None:
                return best
            if known is None and not can_look_up(where):
                # Evaluating it would scan every passage, which pays only if it is used again.
                self._filters.put(name, Passing(self._version, self._last_key, None))
                return self._passing(*top(keys, scores, len(keys)), where)[:limit]
        kept = _places_of(self._all_passing(where, name, known), keys)
        return self._best(keys[kept], scores[kept], limit)

    def _best(self, keys: Array, scores: Array, limit: int) -> list[Scored]:
        return self._passing(*top(keys, scores, limit), EVERYTHING)

    def _from_shortlist(
        self, keys: Array, scores: Array, where: Where, limit: int
    ) -> list[Scored] | None:
        """The best that pass, or None if they are not all among the best few matches."""
        best_keys, best_scores = top(keys, scores, SHORTLISTS[-1] * limit)
        best: list[Scored] = []
        start = 0
        for end in (multiple * limit for multiple in SHORTLISTS):
            best += self._passing(best_keys[start:end], best_scores[start:end], where)
            if len(best) >= limit or end >= len(keys):
                return best[:limit]
            start = end
        return None

    def _passing(self, keys: Array, scores: Array, where: Where) -> list[Scored]:
        """Those of these passages that are in `where`, in the same order."""
        listed = keys.tolist()
        sql = SqliteBuilder(all_of(Keys(frozenset(listed)), where))
        query = f"SELECT p.key, p.document FROM passages p WHERE {sql}"
        documents = dict(self.execute(sql, query))
        pairs = zip(listed, scores.tolist(), strict=True)
        return [Scored(key, documents[key], score) for key, score in pairs if key in documents]

    def _all_passing(self, where: Where, name: bytes, known: Passing | None) -> Array:
        """The keys in `where`, and perhaps some that have been deleted."""
        if known is None or known.keys is None or self._last_key - known.last_key > CATCH_UP_KEYS:
            keys = np.sort(self.keys_in(all_of(self._narrowest(where), where)))
        elif known.last_key == self._last_key:
            return known.keys
        else:
            new = Keys(frozenset(range(known.last_key + 1, self._last_key + 1)))
            keys = np.concatenate([known.keys, self.keys_in(all_of(new, where))])
        self._filters.put(name, Passing(self._version, self._last_key, keys))
        return keys

    def _narrowest(self, where: Where) -> Where:
        """The passages that meet the narrowest of several conditions, if one is narrow."""
        if not isinstance(where, AllOf):
            return EVERYTHING
        sql = SqliteBuilder()
        sample = np.array([key for (key,) in self.execute(sql, sample_query(sql, SAMPLE_SIZE))])
        parts = [part for part in where.parts if can_look_up(part)][:SAMPLED_CONDITIONS]
        counts = [len(self._passing(sample, sample, part)) for part in parts]
        if not parts or min(counts) > NARROW * len(sample):
            return EVERYTHING
        return Keys(frozenset(self.keys_in(parts[counts.index(min(counts))]).tolist()))

    def keys_in(self, where: Where) -> Array:
        """Return the keys of the passages in `where`, in any order."""
        sql = SqliteBuilder(where)
        # One text is far cheaper to fetch than a row for each key.
        query = f"SELECT json_group_array(p.key) FROM passages p WHERE {sql}"
        return np.array(json.loads(self.execute(sql, query).fetchone()[0]), np.int64)

    def _matches(self, keys: Array, where: Where) -> Array:
        """Whether each key meets a condition that `_needs_no_sql`."""
        match where:
            case Keys(listed):
                return np.isin(keys, np.fromiter(listed, np.int64, len(listed)))
            case Terms(terms):
                return np.isin(keys, self._index.holding(self._db, terms))
            case Not(part):
                return ~self._matches(keys, part)
        assert isinstance(where, AllOf | AnyOf)
        combine = np.logical_and if isinstance(where, AllOf) else np.logical_or
        matches = np.full(len(keys), isinstance(where, AllOf))
        for part in where.parts:
            combine(matches, self._matches(keys, part), out=matches)
        return matches


def top(keys: Array, scores: Array, limit: int) -> tuple[Array, Array]:
    """Return the `limit` best keys and their scores, in order. A tie goes to the lower key."""
    if 0 < limit < len(keys):
        best = np.flatnonzero(scores >= np.partition(scores, -limit)[-limit])
        keys, scores = keys.take(best), scores.take(best)
    order = np.lexsort((keys, -scores))[:limit]
    return keys.take(order), scores.take(order)


def _places_of(wanted: Array, keys: Array) -> Array:
    """Where the ascending `keys` have any of `wanted`."""
    if len(wanted) >= len(keys):
        return np.flatnonzero(np.isin(keys, wanted))
    places = keys.searchsorted(wanted)
    return places.compress(keys.take(places, mode="clip") == wanted)


def _needs_no_sql(where: Where) -> bool:
    if isinstance(where, AllOf | AnyOf):
        return all(map(_needs_no_sql, where.parts))
    return _needs_no_sql(where.part) if isinstance(where, Not) else isinstance(where, Keys | Terms)
