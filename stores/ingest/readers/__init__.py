"""One module for each file format, and the helpers that only they use.

A document reader defines `read(data, encoding=None) -> Outline`, and a record reader
`rows(stream, encoding=None)`. `encoding` is for text that is not Unicode; binary formats ignore it.
`code.read` takes the file's name too, and `workbook.sheets` and `json_array.tables` give rows for
each sheet or array.
"""

from importlib import import_module
from types import ModuleType


def load_reader(format: str) -> ModuleType:
    """Import the reader for a result of `format_of`, so that unused parsers cost no start-up time.

    Raises:
        MissingExtraError: the format needs the `pdf` or the `office` extra, which is not installed.
    """
    return import_module(f".{format}", __package__)
