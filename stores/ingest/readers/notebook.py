"""Jupyter notebooks: Markdown, code, and the text that the code printed."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from frameweave.frames import InputError

from ..decoding import decode
from ..structure.outline import Outline
from ..structure.pages import PageWriter
from . import markdown

OUTPUT_LIMIT = 10_000
"""The most characters of one cell's output. More is a log or a dump, which would drown the rest."""

_Lines = str | list[str]
# Colours and cursor moves; what a progress bar overwrote; and the other control characters.
_NOT_SHOWN = re.compile(r"\x1b\[[\d;?]*[A-Za-z]|^.*\r(?=.)|[\0-\x08\x0b-\x1f]", re.MULTILINE)
# What Python prints in place of a figure or a widget, such as `<Figure size 640x480>`.
_STAND_IN = re.compile(r"\[?<[^\n]*>\]?")


class _Output(Struct):
    text: _Lines = ""
    data: dict[str, Any] = {}
    ename: str = ""
    evalue: str = ""


class _Cell(Struct):
    cell_type: str
    source: _Lines = ""
    outputs: list[_Output] = []
    # Format 3 has a code cell's source under this name, and cells that are only a heading.
    input: _Lines = ""
    level: int = 1


class _Worksheet(Struct):
    cells: list[_Cell]


class _Notebook(Struct):
    nbformat: int
    cells: list[_Cell] = []
    worksheets: list[_Worksheet] = []


def read(data: bytes, encoding: str | None = None) -> Outline:
    """The outline of a notebook. Its pages are the cells, counted from the top.

    Raises `InputError` if `data` is not a notebook.
    """
    writer, warnings = PageWriter(), list[str]()
    for number, cell in enumerate(_cells(decode(data, encoding, warnings.append)), 1):
        source = _shown(cell.source or cell.input)
        if cell.cell_type == "markdown":
            # After a blank line, a rule at the top of a cell is not taken for front matter.
            writer.include(number, markdown.read(f"\n{source}\n".encode()))
        elif cell.cell_type == "heading":
            writer.heading(number, cell.level, " ".join(source.split()))
        else:
            writer.block(number, source)
        output = "\n".join(filter(None, map(_output_text, cell.outputs)))
        writer.block(number, output[:OUTPUT_LIMIT])
        if len(output) > OUTPUT_LIMIT:
            warnings.append(f"the output of cell {number} is cut at {OUTPUT_LIMIT:,} characters")
    outline = writer.outline()
    outline.warnings = warnings
    return outline


def _cells(text: str) -> Iterator[_Cell]:
    if not text.strip():
        raise InputError("it is empty")
    try:
        # Not msgspec's parser: Python writes NaN into outputs, and halves of surrogate pairs.
        notebook = msgspec.convert(json.loads(text), _Notebook)
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"it is damaged, or not a notebook: {error}") from None
    yield from notebook.cells
    for sheet in notebook.worksheets:
        yield from sheet.cells


def _output_text(output: _Output) -> str:
    if output.ename:
        return _shown(f"{output.ename}: {output.evalue}")
    text = _shown(output.data.get("text/markdown") or output.data.get("text/plain") or output.text)
    return "" if _STAND_IN.fullmatch(text) else text


def _shown(lines: _Lines) -> str:
    text = "".join(lines).encode(errors="replace").decode()
    return _NOT_SHOWN.sub("", text).rstrip()
