"""What a record or a file is found by, and the user's choice of fields."""

import json

import pytest

STAFF = 'id,name,Role,Salary\nE-77,Kettle,Boils water,"$48,213"\n'
ORDER = {
    "id": "o1",
    "title": {"rendered": "Planks"},
    "customer": {"name": "Alder", "email": "secret@example.org"},
    "items": [{"part": "oak", "email": "hush"}, {"part": "ash", "sizes": [2, 4]}],
    "metadata": {"clerk": "Birch", "empty": None},
}
NOTE = """---
title: Starter
description: >
  Keeps the yeast
  alive.
owner: Hazel
tags: [baking]
aliases: [Levain, /old/address/]
---
## Feeding

Add flour.
"""


@pytest.mark.parametrize("query", ["kettle", "boils", "48,213", "48213", "E-77", "role", "staff"])
async def test_every_cell_is_searched_and_shown_under_its_name(folder, query):
    await folder.index({"staff.csv": STAFF})
    [hit] = (await folder.store.search(query)).hits
    assert (hit.title, hit.text) == ("Kettle", "Role: Boils water\nSalary: $48,213")


async def test_nested_text_is_searched_and_shown(folder):
    report = await folder.index({"a.jsonl": json.dumps(ORDER | {"vector": [0.5] * 65})})
    [hit] = await folder.hits()
    assert hit.text.split("\n") == [
        "title.rendered: Planks",
        "customer.name: Alder",
        "customer.email: secret@example.org",
        "items.part: oak",
        "items.email: hush",
        "items.part: ash",
        "items.sizes: 2, 4",
    ]
    assert (await folder.found("birch"), hit.metadata["clerk"]) == (["o1"], "Birch")
    assert "vector is a long list of numbers" in report.warnings[0].reason


async def test_a_title_outweighs_another_cell(folder):
    await folder.index({"a.csv": "id,name,note\na,Lid,kettle\nb,Kettle,lid\n"})
    assert await folder.found("kettle") == ["b", "a"]


async def test_an_excluded_field_leaves_no_trace_even_if_it_was_indexed(folder):
    await folder.index({"staff.csv": STAFF, "a.jsonl": json.dumps(ORDER), "n.md": NOTE})
    report = await folder.index(exclude_fields=["salary", "EMAIL", "description", "tags", "slary"])
    assert list(map(str, report.warnings)) == ["no file has a field named 'slary'"]
    assert await folder.found("48213 secret hush yeast baking") == []
    everything = repr(await folder.hits())
    assert not any(word in everything for word in ("213", "secret", "hush", "yeast", "baking"))
    assert (await folder.index(exclude_fields="customer.email", reset=True)).warnings == ()
    assert (await folder.found("secret"), await folder.found("hush")) == ([], ["o1"])


async def test_fields_that_are_not_searched_still_filter(folder):
    await folder.index({"staff.csv": STAFF, "n.md": NOTE}, search_fields=["role", "owner"])
    assert await folder.found("kettle 48213 E-77 yeast baking levain") == []
    assert sorted(await folder.found("boils hazel")) == ["E-77", "n.md"]
    assert await folder.ids('field("Salary", gt=40000)') == ["E-77"]
    again = await folder.index(search_fields=["role", "owner"])
    assert (again.unchanged, again.warnings) == (2, ())


@pytest.mark.parametrize("query", ["sourdough", "bread", "yeast", "baking", "levain"])
async def test_a_file_is_found_by_its_name_and_front_matter(folder, query):
    await folder.index({"Sourdough_bread.md": NOTE})
    assert await folder.found(query) == ["Sourdough_bread.md"]
    assert await folder.found("hazel address") == []


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (NOTE, (3, 5, "description: >\n  Keeps the yeast\n  alive.")),
        ('+++\nSummary = "In short."\n[extra]\n+++\nMore.', (2, 2, 'Summary = "In short."')),
        ("---\ndescription: Said twice.\n---\nSaid twice.", (4, 4, "Said twice.")),
    ],
)
async def test_a_description_is_a_passage_that_cites_its_lines(folder, content, expected):
    assert (await folder.passages("a.md", content))[0][1:] == expected


async def test_a_note_is_first_for_its_own_name(folder):
    files = {f"{number}.md": "Other words." for number in range(9)}
    files["Daily notes.md"] = "## Use\n\n" + "Write one page for each day. " * 4
    files["Commands.md"] = "## Daily notes\n\nOpen daily notes.\n\n## Other\n\nMore."
    await folder.index(files)
    assert await folder.found("daily note") == ["Daily notes.md", "Commands.md"]
    assert await folder.found("notes daily") == ["Commands.md", "Daily notes.md"]


async def test_a_front_page_is_found_by_its_folder(folder):
    await folder.index({"billing/index.md": "# Start\n\nHere.", "billing/a.md": "# A\n\nThere."})
    assert await folder.found("billing") == ["billing/index.md"]


async def test_aliases_past_the_limit_are_still_searched(folder):
    aliases = [f"name{number}" for number in range(400)]
    await folder.index({"a.md": f"---\naliases: {aliases}\n---\nText."})
    assert await folder.found("name399") == ["a.md"]
