import pytest
from docutils.parsers.rst import directives

from frameweave.stores.ingest.readers import rst
from frameweave.stores.ingest.structure.sections import DEPTH_LIMIT

MANUAL = """\
.. _label:

==================
 The :mod:`x` way
==================

.. index:: hidden

.. made-up:: argument
   :option: 1

   Kept, with a :strange:`role`.

``Code``
:::::::::

Like this::

    Not a heading
    -------------

.. class:: Box(width)

   A box.

   .. method:: open(how)

      Opens it.

   Boxes are square.

After the class.

.. a comment

Back up
:::::::

.. toctree::

   other

The end.
"""


async def test_sections_definitions_and_unknown_markup_keep_their_lines(folder):
    top, box = "The x way", ("The x way", "Code", "Box()")
    lines = MANUAL.split("\n")
    found = await folder.passages("a.rst", MANUAL)
    assert [entry[:3] for entry in found] == [
        ((top,), 9, 12),
        ((top, "Code"), 17, 20),
        (box, 22, 24),
        ((*box, "open()"), 26, 28),
        (box, 30, 30),
        ((top, "Code"), 32, 32),
        ((top, "Back up"), 43, 43),
    ]
    assert all(text == "\n".join(lines[start - 1 : end]) for _, start, end, text in found)


@pytest.mark.parametrize(
    "markup",
    [
        ".. include:: {}",
        "- .. include :: {}\n     :literal:",
        ".. raw:: html\n   :file: {}",
        ".. csv-table::\n   :file: {}",
        ".. |name|\n   replace:: {}",
    ],
)
async def test_no_directive_is_run(folder, tmp_path, monkeypatch, markup):
    looked_up = []
    monkeypatch.setattr(directives, "directive", lambda name, *_: looked_up.append(name))
    (other := tmp_path / "other.rst").write_text("Private\n=======\n\nwords\n")
    text = markup.format(other)
    assert await folder.passages("a.rst", text) == [((), 1, text.count("\n") + 1, text)]
    assert looked_up == []


async def test_a_title_far_down_is_found_after_code_and_not_inside_a_table(folder):
    text = "Filler.\n\n" * 30 + (
        "One\n===\nSee::\n\n    code\n\n``Two``\n=======\n\n"
        "====  ====\nhead  head\n====  ====\na     b\n\nspanning\n----------\n\n"
        "c     d\n====  ====\n\n\f\nThree\n=====\n\nLast."
    )
    found = await folder.passages("a.rst", text)
    assert [path for path, *_ in found] == [(), ("One",), ("Two",), ("Three",)]
    assert found[-1][1] == text.count("\n") + 1


@pytest.mark.parametrize(
    "text",
    [
        "PEP: 8\nTitle: Style\nAuthor: A,\n        B\nCreated: 05-Jul-2001\n\nText.",
        "Style\n=====\n\n:Author: A, B\n:Date: 5 July 2001\n\nText.",
    ],
)
async def test_headers_give_title_and_date(folder, text):
    await folder.index({"a.rst": text})
    hit = (await folder.hits('temporal(start="2001-07-05", end="2001-07-06")'))[0]
    assert (hit.title, hit.metadata["author"]) == ("Style", "A, B")
    assert not await folder.hits('temporal(start="2001-07-06")')


def test_links_shown_in_code_or_comments_are_not_links():
    text = b"""\
:pep:`8`, :doc:`the
guide <guide>`, `a page <page.html>`_, and ``:pep:`1` as code``::

    :pep:`2`

.. :pep:`3`

.. note:: :ref:`Label`
"""
    assert rst.read(text).links == ["pep:8", "guide", "page.html", "ref:label"]


async def test_nesting_past_the_limit_is_kept_as_text(folder):
    text = "".join(f"{' ' * n}.. class:: C{n}\n\n" for n in range(DEPTH_LIMIT + 1))
    path, _, _, last = (await folder.passages("a.rst", text))[-1]
    assert len(path) == DEPTH_LIMIT
    assert last.endswith(f"C{DEPTH_LIMIT}")


def test_meta_gives_a_description_and_keywords():
    text = b".. meta::\n   :description lang=en: Counts\n      words\n   :keywords: a, b\n\nText."
    assert rst.read(text).fields == {"description": "Counts words", "keywords": "a, b"}
