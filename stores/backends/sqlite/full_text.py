"""Text search: scores from the term index, and filters from SQL.

Scoring every match costs less than evaluating most filters. So a filter is tried on the best
matches first, and is evaluated in full, and then remembered, only if too few of them pass.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from sqlite3 import Connection, Cursor

import msgspec
import numpy as np

from ...model.vectors import Space
from ..protocol import Posting, Scored, State
from ..sql.conditions import SqlBuilder
from ..sql.snapshot import sample_query
from ..where import EVERYTHING, AllOf, AnyOf, Keys, Not, Terms, Where, all_of
from .blocks import Array
from .conditions import Holding, SqliteBuilder, can_look_up
from .filter_cache import FilterCache, Passing
from .format_1 import Fts5Index
from .matches import Matches
from .term_index import SegmentIndex, TermIndex

SHORTLIST = 8
"""How many of the best matches a filter is tried on, as a multiple of the limit."""
LONG_SHORTLIST = 32
"""The same for a filter that this has not sufficed for before."""
SAMPLE_SIZE = 96
SAMPLED_CONDITIONS = 8
NARROW = 0.06
"""Up to this share of a store, checking the passages of one condition beats looking up all."""
CATCH_UP_KEYS = 10_000
"""With more new keys than this, a remembered filter is evaluated afresh."""

_STATE = """SELECT version, last_key, model, dimensions
    FROM state LEFT JOIN spaces ON spaces.key = space"""
_DOCUMENTS = "SELECT p.key, document FROM json_each(?) CROSS JOIN passages p ON p.key = value"


class FullText:
    """What all readers of a file share: the latest term index, and the remembered filters."""

    def __init__(self) -> None:
        self._latest: tuple[int, SegmentIndex | None] = (-1, None)
        self.filters = FilterCache()

    def index(self, db: Connection, version: int, last_key: int) -> TermIndex:
        """Return the term index of the version that the connection is reading."""
        latest_version, index = self._latest
        if db.execute("PRAGMA user_version").fetchone()[0] == 1:
            return Fts5Index(last_key)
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
        self._version, self._last_key, model, dimensions = db.execute(_STATE).fetchone()
        self._space = None if model is None else Space(model, dimensions)

    @property
    def _index(self) -> TermIndex:
        """Not loaded until a query needs terms."""
        if self._loaded is None:
            self._loaded = self._shared.index(self._db, self._version, self._last_key)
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
            keys = keys[self._meet(keys, Keys(frozenset(wanted.among)))]
        return json.dumps(keys.tolist())

    def first_holding(self, terms: Collection[str], limit: int | None) -> list[Scored]:
        """`select` for a condition that is only terms."""
        keys = self._index.holding(self._db, terms)[:limit]
        return self._passing(dict.fromkeys(keys.tolist(), 0.0))

    def state(self) -> State:
        return State(self._version, self._space)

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
        matches = self._index.match(self._db, terms)
        in_sql = []
        for part in where.parts if isinstance(where, AllOf) else (where,):
            if _needs_no_sql(part):
                matches = matches.keep(partial(self._meet, where=part))
            else:
                in_sql.append(part)
        if not in_sql:
            return self._passing(matches.best(limit))
        name = self._filters.name(where := all_of(*in_sql))
        known = self._filters.get(name, self._version)
        best = None
        if known is None or known.keys is None:
            best = self._from_shortlist(matches, where, limit, SHORTLIST * limit)
        if best is None and known is None:
            # Evaluating it in full pays only if it is used again, above all if that means a scan.
            self._filters.put(name, Passing(self._version, self._last_key))
            depth = LONG_SHORTLIST * limit if can_look_up(where) else len(matches.all_keys) + 1
            best = self._from_shortlist(matches, where, limit, depth)
        if best is None:
            best = self._passing(matches.best(limit, self._slots_in(where, name, known)))
        return best

    def _from_shortlist(
        self, matches: Matches, where: Where, limit: int, depth: int
    ) -> list[Scored] | None:
        """The best that pass, or None if they are not all among the best `depth` matches."""
        shortlist = matches.best(depth)
        best = self._passing(shortlist, where, limit)
        return best if len(best) == limit or len(shortlist) < depth else None

    def _passing(
        self, scores: Mapping[int, float], where: Where | None = None, limit: int = -1
    ) -> list[Scored]:
        """The first `limit` of these passages that are in `where`, in the same order."""
        if where is None:
            rows = self._db.execute(_DOCUMENTS, (msgspec.json.encode(list(scores)).decode(),))
        else:
            sql = SqliteBuilder(where, probe=True, known=scores.keys())
            query = f"""SELECT p.key, p.document FROM {sql.listed(scores)}
                WHERE {sql} LIMIT {sql.value(limit)}"""
            rows = self.execute(sql, query)
        return [Scored(key, document, scores[key]) for key, document in rows.fetchall()]

    def _slots_in(self, where: Where, name: bytes, known: Passing | None) -> Array:
        """The slots of the passages in `where`, and perhaps of some that have been deleted."""
        if known is None or known.keys is None or self._last_key - known.last_key > CATCH_UP_KEYS:
            # To scan for a narrow `not`, probing beats listing all that it leaves out.
            narrowed = all_of(self._narrowest(where), where)
            keys = np.sort(self.keys_in(narrowed, probe=not can_look_up(narrowed)))
        elif known.version == self._version and known.slots is not None:
            return known.slots
        else:
            new = Keys(frozenset(range(known.last_key + 1, self._last_key + 1)))
            keys = np.concatenate([known.keys, np.sort(self.keys_in(all_of(new, where)))])
        slots = self._index.slots_of(keys)
        self._filters.put(name, Passing(self._version, self._last_key, keys, slots))
        return slots

    def _narrowest(self, where: Where) -> Where:
        """The passages that meet the narrowest of several conditions, if one is narrow."""
        if not isinstance(where, AllOf):
            return EVERYTHING
        sql = SqliteBuilder()
        sample = {key: 0.0 for (key,) in self.execute(sql, sample_query(sql, SAMPLE_SIZE))}
        parts = [part for part in where.parts if can_look_up(part)][:SAMPLED_CONDITIONS]
        counts = [len(self._passing(sample, part)) for part in parts]
        if not parts or min(counts) > NARROW * len(sample):
            return EVERYTHING
        return Keys(frozenset(self.keys_in(parts[counts.index(min(counts))]).tolist()))

    def keys_in(self, where: Where, *, probe: bool = False) -> Array:
        """Return the keys of the passages in `where`, in any order."""
        sql = SqliteBuilder(where, probe=probe)
        # One text is far cheaper to fetch than a row for each key.
        query = f"SELECT json_group_array(p.key) FROM passages p WHERE {sql}"
        return np.array(json.loads(self.execute(sql, query).fetchone()[0]), np.int64)

    def _meet(self, keys: Array, where: Where) -> Array:
        """Whether each key meets a condition that `_needs_no_sql`."""
        match where:
            case Keys(listed):
                return np.isin(keys, np.fromiter(listed, np.int64, len(listed)))
            case Terms(terms):
                return np.isin(keys, self._index.holding(self._db, terms))
            case Not(part):
                return ~self._meet(keys, part)
        assert isinstance(where, AllOf | AnyOf)
        combine = np.logical_and if isinstance(where, AllOf) else np.logical_or
        matches = np.full(len(keys), isinstance(where, AllOf))
        for part in where.parts:
            combine(matches, self._meet(keys, part), out=matches)
        return matches


def _needs_no_sql(where: Where) -> bool:
    if isinstance(where, AllOf | AnyOf):
        return all(map(_needs_no_sql, where.parts))
    return _needs_no_sql(where.part) if isinstance(where, Not) else isinstance(where, Keys | Terms)
