"""PostgreSQL's dialect. The server's planner chooses between looking up and probing."""

from collections.abc import Collection
from decimal import Decimal

from ...filters import FieldFilter
from ..sql.conditions import OPERATORS, SqlBuilder

INDEXED_BYTES = 600
"""The indexed prefix of a text, as in schema.sql. Shorter texts can be compared with it alone."""
_JOINS = 6
"""Planning time grows steeply with joins, so further conditions are kept from becoming one."""


class PostgresBuilder(SqlBuilder):
    """Builds PostgreSQL conditions. Indexes hold only the first `INDEXED_BYTES` of a text."""

    _subqueries = 0

    def among(self, column: str, keys: Collection[int]) -> str:
        return f"{column} = ANY({self.value(frozenset(keys))}::bigint[])"

    def one_of(self, column: str, texts: Collection[str]) -> str:
        short = [text for text in texts if _is_short(text)]
        test = f"{_head(column)} = ANY({self.value(short)}::bytea[])"
        if long := [text for text in texts if not _is_short(text)]:
            return f"({test} OR {column} = ANY({self.value(long)}::bytea[]))"
        return test

    def compare(self, column: str, operator: str, text: str) -> str:
        return super().compare(_head(column) if _is_short(text) else column, operator, text)

    def order(self, column: str) -> str:
        return f"{_head(column)}, {column}"

    def _has(self, table: str, column: str, equals: str, test: str) -> str:
        self._subqueries += 1
        exists = f"EXISTS (SELECT 1 FROM {table} WHERE {column} = p.{equals} AND {test})"
        return exists if self._subqueries <= _JOINS else f"({exists} IS TRUE)"

    def _terms(self, terms: tuple[str, ...]) -> str:
        tests = [
            self._has("postings", "passage", "key", f"term = {self.value(term)}")
            for term in terms[:_JOINS]
        ]
        if rest := list(set(terms[_JOINS:])):
            counting = f"passage = p.key AND term = ANY({self.value(rest)}::bytea[])"
            tests.append(f"(SELECT count(*) FROM postings WHERE {counting}) = {len(rest)}")
        return f"({' AND '.join(tests)})"

    def _field(self, filter: FieldFilter) -> str:
        value = filter.value
        if isinstance(value, tuple):
            texts = [item for item in value if isinstance(item, str)]
            numbers = [Decimal(item) for item in value if not isinstance(item, str)]
            tests = [self.one_of("text", texts)] if texts else []
            tests += [f"number = ANY({self.value(numbers)}::numeric[])"] if numbers else []
            return f"({' OR '.join(tests) or 'FALSE'})"
        if filter.op == "exists":
            return "TRUE"
        if filter.op == "contains":
            return f"position({self.value(value)} IN text) > 0"
        if isinstance(value, str):
            return self.compare("text", OPERATORS[filter.op], value)
        return f"number {OPERATORS[filter.op]} {self.value(Decimal(value))}"


def _head(column: str) -> str:
    return f"substr({column}, 1, {INDEXED_BYTES})"


def _is_short(text: str) -> bool:
    return len(text.encode()) < INDEXED_BYTES
