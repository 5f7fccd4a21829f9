"""The options of one indexing run that decide how files are read."""

from typing import NamedTuple

from ..structure.selection import FieldSelection


class ReadOptions(NamedTuple):
    """`encoding` is for files that are not Unicode, and None to guess."""

    encoding: str | None
    fields: FieldSelection
