"""Records of several files that share an id."""

import json

from frameweave.stores.ingest import index_paths


def table(*ids):
    return "id,text\n" + "".join(f"{each},row\n" for each in ids)


async def sources(folder):
    return {hit.doc_id: hit.source for hit in await folder.hits()}


async def test_both_are_kept_and_only_a_shared_id_changes(folder):
    report = await folder.index({"a.csv": table(1, 2), "b.csv": table(2, 3, 2)})
    assert await sources(folder) == {"1": "a.csv", "2": "a.csv", "b.csv#2": "b.csv", "3": "b.csv"}
    assert "as in b.csv#2" in report.warnings[0].reason
    assert str(*report.reasons) == "b.csv, line 4: the id '2' is taken by b.csv, line 2"
    assert (await folder.index()).unchanged == 4


async def test_the_first_to_have_an_id_keeps_it_until_its_record_goes(folder):
    await folder.index({"b.csv": table(1)})
    await folder.index({"a.csv": table(1)})
    assert await sources(folder) == {"1": "b.csv", "a.csv#1": "a.csv"}
    assert (await folder.index()).unchanged == 2
    await folder.index({"b.csv": b"\1\2\3\4\5"})
    assert await sources(folder) == {"1": "b.csv", "a.csv#1": "a.csv"}
    await folder.index({"b.csv": table(2)})
    assert await sources(folder) == {"1": "a.csv", "2": "b.csv"}


async def test_a_file_keeps_its_name_from_a_record(folder):
    await folder.index({"a.csv": table("z.md"), "z.md": "text"})
    assert await sources(folder) == {"a.csv#z.md": "a.csv", "z.md": "z.md"}


async def test_tables_of_one_name_in_several_folders_keep_their_ids(folder):
    folder.write({f"{name}/t.csv": "id,text\n1,x\n,y\n" for name in "abc"})
    for name in "cab":
        await index_paths(folder.store, folder.path / name)
    ids = ["1", "a/t.csv#1", "a/t.csv:2", "b/t.csv#1", "b/t.csv:2", "t.csv:2"]
    assert await folder.ids() == ids
    assert (await index_paths(folder.store, [folder.path / name for name in "abc"])).unchanged == 6


async def test_an_id_with_a_split_accent_stays_as_written(folder):
    name = "cafe\u0301"
    row = json.dumps({"id": name, "cites": [name], "place": name}, ensure_ascii=False)
    await folder.index({"a.jsonl": row})
    assert await folder.ids(f'and(cites("{name}"), field("place", eq="caf\u00e9"))') == [name]
