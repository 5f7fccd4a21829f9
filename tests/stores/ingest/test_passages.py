"""What holds for the passages of every format."""

import base64
import json
import random

import pytest

from frameweave.stores.ingest import PASSAGE_LIMIT

ROWS = range(200)
BORDER = "+---------+-------+\n"
TABLES = {
    "pipes.md": "| Plan | Price |\n|---|---|\n" + "".join(f"| plan{n} | c{n} |\n" for n in ROWS),
    "padded.md": f"| Plan | Price{' ' * 800}|\n|---|{'-' * 800}|\n"
    + "".join(f"| plan{n} | c{n} |\n" for n in ROWS),
    "nested.md": "!!! note\n\n    | Plan | Price |\n    |---|---|\n"
    + "".join(f"    | plan{n} | c{n} |\n" for n in ROWS),
    "raw.md": "<table>\n<tr><th>Plan</th><th>Price</th></tr>\n"
    + "".join(f"<tr>\n<td>plan{n}</td>\n<td>c{n}</td>\n</tr>\n" for n in ROWS)
    + "</table>",
    "head.html": "<table><thead><tr><th>Plan<th>Price<tbody>\n"
    + "".join(f"<tr><td>plan{n}<td>c{n}\n" for n in ROWS),
    "plain.html": "<table><tr><td>Plan<td>Price\n"
    + "".join(f"<tr><td>plan{n}\n<td>c{n}\n" for n in ROWS),
    "grid.rst": f"{BORDER}| Plan    | Price |\n{BORDER.replace('-', '=')}"
    + "".join(f"| plan{n:<3} |       |\n|         | c{n:<4} |\n{BORDER}" for n in ROWS),
    "simple.rst": "======= =====\nPlan    Price\n======= =====\n"
    + "".join(f"plan{n:<3} c{n}\n" for n in ROWS)
    + "======= =====",
    "list.rst": ".. list-table::\n   :header-rows: 1\n\n   * - Plan\n     - Price\n"
    + "".join(f"   * - plan{n}\n     - c{n}\n" for n in ROWS),
    "csv.rst": ".. csv-table::\n   :header: Plan, Price\n\n"
    + "".join(f"   plan{n}, c{n}\n" for n in ROWS),
}


def words(text):
    return "".join(char if char.isalnum() else " " for char in text).split()


@pytest.mark.parametrize("name", TABLES)
async def test_each_piece_of_a_long_table_has_its_header_and_cites_its_rows(folder, name):
    lines = TABLES[name].split("\n")
    pieces = await folder.passages(name, TABLES[name])
    assert len(pieces) > 1
    seen = []
    for _, start, end, text in pieces:
        assert len(text) <= PASSAGE_LIMIT
        assert words(text).count("Plan") == words(text).count("Price") == 1
        rows = [word for word in words(text) if word.startswith("plan")]
        assert rows == [w for w in words(" ".join(lines[start - 1 : end])) if w.startswith("plan")]
        assert all(f"c{row[4:]}" in words(text) for row in rows)
        seen += rows
    assert seen == [f"plan{n}" for n in ROWS]


async def test_a_notebook_reads_its_markdown_as_a_file_is_read(folder):
    sources = ["First.", f"Before.\n\n[TOC]\n\n{TABLES['pipes.md']}"]
    cells = [{"cell_type": "markdown", "source": source} for source in sources]
    pieces = await folder.passages("a.ipynb", json.dumps({"nbformat": 4, "cells": cells}))
    assert "| Plan | Price |" in pieces[-1][-1]
    assert not any("TOC" in text for *_, text in pieces)


async def test_text_after_a_table_has_no_header(folder):
    pieces = await folder.passages("a.md", f"{TABLES['pipes.md']}\n{'word ' * 290}")
    assert "Plan" not in pieces[-1][-1]


BYTES = random.Random(0).randbytes(3001)
PICTURE = f"data:image/png;base64,{base64.b64encode(BYTES).decode()}"


@pytest.mark.parametrize(
    ("name", "content", "text"),
    [
        ("a.md", f"See ![a relay]({PICTURE}) here.", "See ![a relay](…) here."),
        ("a.md", f"See ![a relay][1].\n\n[1]: <{PICTURE}>", "See ![a relay][1]."),
        ("a.md", f'<img alt="relay" src="{PICTURE}">', '<img alt="relay" src="…">'),
        ("a.rst", f".. image:: {PICTURE}\n   :alt: relay", ".. image:: …\n   :alt: relay"),
        ("a.html", f'See<img alt="a relay" src="{PICTURE}">', "See a relay"),
        ("a.txt", f"Attached.\n\n{base64.encodebytes(BYTES).decode()}", "Attached."),
        ("a.txt", f"Attached.\n{base64.b64encode(BYTES).decode()}", "Attached."),
    ],
    ids=range(7),
)
async def test_base64_is_not_text(folder, name, content, text):
    assert await folder.passages(name, content) == [((), 1, text.count("\n") + 1, text)]


async def test_hashes_and_sequences_are_text(folder):
    text = "\n".join([BYTES[:32].hex()] * 4 + ["GATTACA" * 40, "data:text/plain;base64,SGk="])
    assert await folder.passages("a.txt", text) == [((), 1, 6, text)]
