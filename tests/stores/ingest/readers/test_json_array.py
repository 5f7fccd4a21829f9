import json

import pytest

from frameweave.stores.ingest import index_paths
from frameweave.stores.ingest.readers import json_array

A, B = '{"id": "a", "text": "x ]"}', '{"id": "b",\n "text": "y"}'


@pytest.mark.parametrize(
    "content",
    [
        f"[\n{A},\n{B}\n]",
        f"\n[{A},\r\n{B},]".encode("utf-16"),
        f"[ // saved by hand\n{A}, /* next */\n{B}]",
        f'{{"data":\n[{A},\n{B}]}}',
        f"\n{A}\n{B}\n",
        f"\n[{A}]\n[{B}]",
    ],
    ids=range(6),
)
async def test_each_record_cites_its_lines(folder, content):
    report = await folder.index({"a.json": content})
    assert (report.reasons, report.warnings) == ((), ())
    found = [(hit.doc_id, hit.text, hit.start_line, hit.end_line) for hit in await folder.hits()]
    assert found == [("a", "x ]", 2, 2), ("b", "y", 3, 4)]


async def test_fields_around_the_records_are_named(folder):
    report = await folder.index({"a.json": f'{{"page": 1, "rows": [{A}, {B}], "next": null}}'})
    assert (report.added, report.warnings[0].reason[-18:]) == (2, "and not page, next")


async def test_one_object_is_a_record_if_it_has_prose(folder):
    settings = json.dumps({"name": "app", "scripts": {"build": "x" * 40}, "authors": [{"a": 1}]})
    report = await folder.index({"a.json": A, "package.json": settings, "c.json": "[1, 2]"})
    assert (await folder.ids(), report.ignored) == (["a"], {"JSON without records": 2})
    report = await index_paths(folder.store, folder.path / "package.json")
    assert "no array of objects" in report.reasons[0].reason


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (f"[{A},\n7]", "a.json, line 2: expected an object"),
        (f"[{A},\n{B[:-3]}", "a.json: not JSON: Unterminated string starting at line 3"),
        (f"[{A},\n", "a.json: not JSON: Expecting value at line 2"),
        (f"[{A}]\nnotes", "a.json: not JSON: Extra data at line 2"),
        (f"[{A}," + "[" * 10**5, "a.json: it is nested too deeply"),
    ],
    ids=range(5),
)
async def test_a_fault_is_named_and_the_records_before_it_are_kept(folder, content, reason):
    report = await folder.index({"a.json": content})
    assert (report.added, str(*report.reasons)[: len(reason)]) == (1, reason)


async def test_a_file_past_the_limit_is_skipped(folder, monkeypatch):
    monkeypatch.setattr(json_array, "JSON_LIMIT", 1 << 20)
    report = await folder.index({"a.json": f"[{A}]" + " " * (1 << 20)})
    assert report.reasons[0].reason == "it is larger than 1 MiB: save it as JSON Lines"


async def test_every_array_of_an_object_is_read_and_they_may_share_ids(folder):
    report = await folder.index({"a.json": f'{{"posts": [{A}],\n"users": [{A},\n{B}]}}'})
    found = [(hit.doc_id, hit.path[1], hit.start_line) for hit in await folder.hits()]
    assert found == [("a", "posts", 1), ("a.json/users#a", "users", 2), ("b", "users", 3)]
    assert (report.reasons, report.warnings) == ((), ())
