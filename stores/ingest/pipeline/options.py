"""The options of one indexing run that decide how files are read."""

from typing import NamedTuple

from ..structure.selection import FieldSelection


class ReadOptions(NamedTuple):
    """`encoding` is for files that are not Unicode. It and `language` are None to guess."""

    encoding: str | None
    fields: FieldSelection
    language: str | None = None

    @property
    def fingerprint(self) -> bytes:
        """Changes with the options that change what is stored for the same text."""
        return self.fields.fingerprint + (self.language or "").encode()
