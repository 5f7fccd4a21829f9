import json

import pytest

from frameweave.stores.ingest.readers.notebook import OUTPUT_LIMIT


def notebook(*cells):
    return json.dumps({"nbformat": 4, "cells": cells, "metadata": {}}, indent=1)


def prose(text):
    return {"cell_type": "markdown", "source": text.splitlines(True)}


def code(text, *outputs):
    return {"cell_type": "code", "source": text, "outputs": outputs, "execution_count": None}


async def cells(folder, content):
    await folder.index({"a.ipynb": content, "b.md": "Other."})
    hits = [hit for hit in await folder.hits() if hit.source == "a.ipynb"]
    return [(hit.page, hit.path[1:], hit.text) for hit in hits]


async def test_each_passage_cites_its_cell_under_the_headings_so_far(folder):
    content = notebook(
        prose("# Churn\nSee [the notes](b.md)."),
        code("# Not a heading\nload()", {"text": ["10%\r100%\n", "\x1b[1mdone\x1b[0m\n"]}),
        code(""),
        prose("---\nnot: front matter\n\n## Plot"),
        code("plot()", {"data": {"image/png": "iVBOR" * 99, "text/plain": ["<Figure 6x4>"]}}),
        code("1 / 0", {"ename": "ZeroDivisionError", "evalue": "\ud83d", "traceback": ["long"]}),
    )
    assert await cells(folder, content) == [
        (1, ("Churn",), "See [the notes](b.md)."),
        (2, ("Churn",), "# Not a heading\nload()\n\n100%\ndone"),
        (4, ("Churn",), "not: front matter"),
        (5, ("Churn", "Plot"), "plot()"),
        (6, ("Churn", "Plot"), "1 / 0\n\nZeroDivisionError: ?"),
    ]
    assert await folder.ids('cites("b.md")') == ["a.ipynb"]


async def test_format_3_is_read(folder):
    heading = {"cell_type": "heading", "level": 2, "source": ["Sums"]}
    cell = {"cell_type": "code", "input": ["1 + 1"], "outputs": [{"text": ["2"]}]}
    content = json.dumps({"nbformat": 3, "worksheets": [{"cells": [heading, cell]}]})
    assert await cells(folder, content) == [(2, ("Sums",), "1 + 1\n\n2")]


async def test_a_long_output_is_cut_with_a_warning(folder):
    content = notebook(code("train()", {"text": "step\n" * OUTPUT_LIMIT}))
    (warning,) = (await folder.index({"a.ipynb": content})).warnings
    assert warning.reason == "the output of cell 1 is cut at 10,000 characters"
    assert sum(len(hit.text) for hit in await folder.hits()) < OUTPUT_LIMIT + 10


@pytest.mark.parametrize("content", [notebook(prose("a"))[:-9], "[1]", '{"name": "x"}'])
async def test_what_is_not_a_notebook_says_so(folder, content):
    (note,) = (await folder.index({"a.ipynb": content})).reasons
    assert note.reason.startswith("it is damaged, or not a notebook")
