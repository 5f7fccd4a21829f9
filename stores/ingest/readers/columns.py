"""Infers each table column's type: text, number or boolean."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ..dates import Order, order_shown
from ..structure.fields import LATITUDES, LONGITUDES, MISSING, as_json, plain_digits
from ..structure.rows import ID_NAMES, KNOWN_NAMES, TEXT_NAMES

# Columns of identifiers stay text: version 3.10 is not the number 3.1.
_IDENTIFIER_NAME = re.compile(r"(^|[^a-z])(id|version|zip|postcode|code|phone|isbn|sku)($|[^a-z])")
_SPACING = re.compile("(?<=\\d)[ '\u2019](?=\\d{3}(?!\\d))")
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})(?:[{mark}]\d+)?"
        rf"|[{mark}]\d+)(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_CURRENCY = re.compile(" ?[$\u00a3\u00a5\u20ac\u20b9] ?")
_WITH_UNIT = re.compile(r"[+-]?\d[\d.,]* ?(%|\u00b0?[^\W\d]{1,4})")
_PADDED = re.compile(r"0\d|\d{16}")
_BOOLEANS = {"true": True, "false": False}
_AS_TEXT = re.compile(r'="(.*)"')


@dataclass
class _Column:
    """Counts of the kinds of cell in one column, and the type inferred from them."""

    name: str
    is_text: bool
    numbers: int = 0
    booleans: int = 0
    others: int = 0
    units: int = 0
    other: str = ""
    """The first cell that is not a number."""
    marks: set[str] = field(default_factory=lambda: {".", ","})
    """The decimal marks that fit every number so far."""
    ambiguous: str = ""
    """A number whose value depends on the mark."""

    def observe(self, cell: str) -> None:
        lowered = cell.lower()
        if lowered in MISSING:
            return
        if lowered in _BOOLEANS:
            self.booleans += 1
            return
        values = {mark: value for mark in ".," if (value := _number(cell, mark)) is not None}
        if not values:
            self.others += 1
            self.units += _WITH_UNIT.fullmatch(cell) is not None
            self.other = self.other or cell[:40]
            return
        self.numbers += 1
        self.marks.intersection_update(values)
        self.is_text |= _PADDED.match(cell) is not None
        if len(set(values.values())) > 1:
            self.ambiguous = self.ambiguous or cell

    def value(self, cell: str) -> Any:
        if self.is_text:
            return cell
        if cell.lower() in MISSING:
            return None
        if self.booleans > self.numbers:
            return _BOOLEANS.get(cell.lower(), cell)
        number = _number(cell, max(self.marks))
        return cell if number is None else number


class Columns:
    """Converts cells to values. `observe` every row, exhaust `infer_types`, then call `fields`."""

    def __init__(self, header: Sequence[str], delimiter: str) -> None:
        self.date_order: Order | None = None
        self._delimiter = delimiter
        self._orders: set[Order | None] = set()
        self._columns: list[_Column] = []
        names: set[str] = set()
        for number, cell in enumerate(header, 1):
            name = " ".join(cell.split())
            if (usual := name.lower().lstrip("# ")) in KNOWN_NAMES:
                name = usual
            while not name or name in names:
                name = f"{name or 'column'}_{number}"
            names.add(name)
            is_text = name in KNOWN_NAMES or _IDENTIFIER_NAME.search(name.lower()) is not None
            self._columns.append(_Column(name, is_text and name not in LATITUDES + LONGITUDES))

    def observe(self, cells: Sequence[str]) -> None:
        """Count the kinds of cell in one row."""
        for column, cell in zip(self._columns, cells, strict=False):
            if column.name == "date":
                self._orders.add(order_shown(cell))
            elif not column.is_text:
                column.observe(cell)

    def infer_types(self) -> Iterator[str]:
        """Decide each column's type, and yield a warning for each that is ambiguous."""
        if len(orders := self._orders - {None}) == 1:
            self.date_order = orders.pop()
        for column in self._columns:
            if (
                not column.is_text
                and column.others
                and column.numbers + 2 * column.units > column.others
            ):
                yield f"values such as {column.other!r} in {column.name} are kept as text"
            column.is_text |= column.numbers + column.booleans <= column.others
        numeric = [column for column in self._columns if not column.is_text]
        shown = {mark for column in numeric if len(column.marks) == 1 for mark in column.marks}
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        usual = shown or ({".", ","} if self._delimiter == ";" else {"."})
        # Without a latitude beside it, `long` is an ordinary column.
        has_places = any(column.name in LATITUDES for column in self._columns)
        for column in numeric:
            if len(column.marks) == 2 and column.ambiguous:
                column.marks = usual
            # Coordinates have no thousands separator, so they can be parsed later from text.
            if column.name in LATITUDES + LONGITUDES and (has_places or column.name != "long"):
                column.is_text = True
            elif not column.marks:
                column.is_text = True
                yield f"{column.name} mixes decimal points and commas; kept as text"
            elif len(column.marks) == 2 and column.ambiguous:
                column.is_text = True
                yield (
                    f"{column.ambiguous} in {column.name} could be a decimal or thousands; "
                    "kept as text: write it with no thousands mark"
                )

    def fields(self, cells: Sequence[str]) -> tuple[dict[str, Any], dict[str, str]]:
        """A row's values by column name, and the cells of those that are not text.

        Empty cells are left out, except for ids and text.
        """
        fields, written = {}, {}
        for column, cell in zip(self._columns, cells, strict=False):
            if kept := cell.startswith('="') and _AS_TEXT.fullmatch(cell):
                fields[column.name] = kept[1]
            elif not cell and column.name in ID_NAMES + TEXT_NAMES:
                fields[column.name] = ""
            elif cell and (value := column.value(cell)) is not None:
                fields[column.name] = value
                if value is not cell:
                    written[column.name] = cell
        with suppress(KeyError, ValueError, RecursionError):
            fields["metadata"] = as_json(json.loads(fields["metadata"]))
        return fields, written


def _number(cell: str, mark: str) -> int | float | None:
    if len(cell) > 40:
        return None
    if cell.isascii() and cell.isdigit():
        return int(cell)
    text = _SPACING.sub("", _CURRENCY.sub("", plain_digits(cell)))
    if not _NUMBERS[mark].fullmatch(text):
        return None
    text = text.replace("," if mark == "." else ".", "").replace(",", ".")
    if text.lstrip("+-").isdigit():
        return int(text)
    return value if math.isfinite(value := float(text)) else None
