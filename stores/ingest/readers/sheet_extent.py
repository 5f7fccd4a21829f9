"""Measures a workbook's sheets before they are loaded.

calamine takes memory for every cell up to the last value, filled or not. One stray value in a far
corner would have it ask for hundreds of gigabytes, and end the process.
"""

import re
from xml.parsers import expat
from zipfile import ZipFile

from frameweave.frames import InputError

CELL_LIMIT = 10_000_000
"""The most cells from a sheet's first to its last value, or in all sheets of an .ods file."""

_SHEETS = re.compile(r"content\.xml|xl/(?:worksheets/[^/]+|[^/]*sheet\d+)\.xml", re.IGNORECASE)
# A formula whose result is the empty string is marked with a type.
_NO_VALUE = re.compile(
    rb'<c (?![^<>]*t="str")[^<>]*><f[^<>]*>(?:[^<>]*</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def check_sheets(package: ZipFile) -> int:
    """Count the formulas with no value, as programs write them, which calamine takes for blanks.

    Raises `InputError` if a sheet spans more than `CELL_LIMIT` cells.
    """
    unsaved = 0
    for name in filter(_SHEETS.fullmatch, package.namelist()):
        markup, parser = package.read(name), expat.ParserCreate()
        parser.StartElementHandler = _Extent().enter
        parser.Parse(markup, True)
        unsaved += sum(1 for _ in _NO_VALUE.finditer(markup))
    return unsaved


def check_extent(height: int, width: int, earlier: int = 0) -> None:
    """Raise `InputError` if a sheet, with `earlier` cells before it, passes `CELL_LIMIT`."""
    if earlier + height * width > CELL_LIMIT:
        raise InputError(
            f"a sheet has values as far as row {height:,} and column {width:,}, "
            f"past the limit of {CELL_LIMIT:,} cells: delete stray values, or save it as CSV"
        )


class _Extent:
    """Follows the position in the XML of either format, counting from 1."""

    def __init__(self) -> None:
        self._row = self._column = self._height = self._width = self._earlier_sheets = 0

    def enter(self, tag: str, attributes: dict[str, str]) -> None:
        match tag.rpartition(":")[2]:
            case "c" if place := attributes.get("r"):
                letters = place.rstrip("0123456789")
                self._row, self._column = int(place[len(letters) :]), _column_number(letters)
            case "c":
                self._column += 1
            case "v" | "is":
                self._fill()
            case "row":
                self._row, self._column = int(attributes.get("r", self._row + 1)), 0
            case "table-cell" | "covered-table-cell":
                self._column += int(attributes.get("table:number-columns-repeated", 1))
                if "office:value-type" in attributes or "table:formula" in attributes:
                    self._fill()
            case "table-row":
                self._row += int(attributes.get("table:number-rows-repeated", 1))
                self._column = 0
            case "table":
                self._earlier_sheets += self._height * self._width
                self._row = self._height = self._width = 0

    def _fill(self) -> None:
        self._height, self._width = max(self._height, self._row), max(self._width, self._column)
        check_extent(self._height, self._width, self._earlier_sheets)


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = number * 26 + ord(letter) - ord("A") + 1
    return number
