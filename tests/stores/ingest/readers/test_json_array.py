import json

import pytest

from frameweave.stores.ingest.readers import json_array

A, B = '{"id": "a", "text": "x ]"}', '{"id": "b",\n "text": "y"}'


@pytest.mark.parametrize(
    "content",
    [
        f"[\n{A},\n{B}\n]",
        f"\n[{A},\r\n{B},]".encode("utf-16"),
        f"[ // saved by hand\n{A}, /* next */\n{B}]",
        f'{{"data":\n[{A},\n{B}]}}',
        f'{{"reply": {{"data": {{"rows":\n[{A},\n{B}]}}}}}}',
        f'{{\n"a": {A},\n"b": {B}}}',
        '{"pages": {\n"a": {"text": "x ]"},\n"b": {"id": null,\n"text": "y"}}}',
        f"[[\n{A}],\n[{B}]]",
        f"\n{A}\n{B}\n",
        f"\n[{A}]\n[{B}]",
    ],
    ids=range(10),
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
    assert (await folder.ids(), report.ignored) == (["a"], {})
    assert [note.source for note in report.reasons] == ["c.json", "package.json"]
    assert all("not mostly records" in note.reason for note in report.reasons)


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


PEOPLE = {"u1": {"name": "Ada", "orders": [{"item": "kettle"}]}, "u2": {"name": "Bo", "orders": []}}


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        (PEOPLE, ["u1", "u2"]),
        ({"title": "Export", "db": {"users": PEOPLE}}, ["u1", "u2"]),
        ({"users": PEOPLE, "old": {"users": [{"id": "u1"}]}}, ["a.json/old.users#u1", "u1", "u2"]),
        ({"en": {"rows": [{"id": "kettle"}]}, "fr": {"rows": [{"id": "pot"}]}}, ["kettle", "pot"]),
        ({"u1": {"bought": {"item": "kettle"}}, "u2": {"bought": {"item": "pan"}}}, ["u1", "u2"]),
        ({"only": {"text": "kettle"}}, ["only"]),
        ({"kettle": {"ID": 1}, "pan": {"ID": 2}}, ["1", "2"]),
        ({"id": "post", "body": "Hello", "about": {"users": PEOPLE}}, ["post"]),
    ],
    ids=range(8),
)
async def test_records_are_told_from_what_wraps_them_and_what_they_hold(folder, content, ids):
    report = await folder.index({"a.json": json.dumps(content)})
    assert (await folder.ids(), report.reasons) == (ids, ())
    assert len(await folder.found("kettle")) == 1


async def test_what_is_beside_nested_or_keyed_records_is_named(folder):
    content = {"took": 3, "hits": {"total": 2, "by_id": PEOPLE | {"u3": None}}}
    report = await folder.index({"a.json": json.dumps(content)})
    assert report.warnings[0].reason == "only its records are read, and not took, hits.total"
    assert report.reasons[0].reason == "expected an object with fields, not null"


async def test_settings_lock_files_and_records_too_deep_are_named(folder):
    files = {
        "deep.json": '{"a":' * 9 + f"[{A}]" + "}" * 9,
        "fits.json": '{"a":' * 8 + f"[{A}]" + "}" * 8,
        "package-lock.json": json.dumps({"lockfileVersion": 3, "packages": PEOPLE}),
        "settings.json": '{"editor": {"tabs": 4}, "files": {"eol": "lf"}}',
    }
    report = await folder.index(files)
    assert [note.source for note in report.reasons] == sorted(files.keys() - {"fits.json"})
    assert (await folder.ids(), "lock file" in report.reasons[1].reason) == (["a"], True)


async def test_an_empty_file_is_named_as_such(folder):
    report = await folder.index({"a.json": A, "b.json": "\n"})
    assert [note.reason for note in report.reasons] == ["it holds no records"]
