"""The options that decide how a file is read."""

from typing import NamedTuple

from ..discovery.choices import Choices, ChoicesByPath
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


class OptionsByFile:
    """Gives each file of a run the options that were chosen for it or for a folder above it."""

    def __init__(self, choices: ChoicesByPath) -> None:
        self._choices = choices
        self._options: dict[Choices, ReadOptions] = {}

    def of(self, origin: str) -> ReadOptions:
        """The options for the file at this absolute path."""
        made = self._choices.at(origin)
        if made not in self._options:
            fields = FieldSelection(made.search_fields, made.exclude_fields)
            self._options[made] = ReadOptions(made.encoding, fields, made.language)
        return self._options[made]

    def has_matched(self, name: str) -> bool:
        """Whether a file that was read so far has a field of this chosen name."""
        return any(options.fields.has_matched(name) for options in self._options.values())
