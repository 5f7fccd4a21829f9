import asyncio
import os
import shutil
import threading

import pytest

from frameweave.frames import InputError
from frameweave.stores import Document, Passage
from frameweave.stores.embeddings import FunctionEmbedder
from frameweave.stores.ingest import index_paths
from frameweave.stores.ingest.decoding import FILE_LIMIT
from frameweave.stores.ingest.discovery import walk
from frameweave.stores.ingest.pipeline.batches import BatchReader
from frameweave.stores.ingest.pipeline.indexing import EMBEDDED_BATCH_PASSAGES


def counts(report):
    return report.added, report.changed, report.removed, report.unchanged, report.skipped


def rows(**texts):
    return "".join(f'{{"_id": "{name}", "text": "{text}"}}\n' for name, text in texts.items())


def refuse(monkeypatch, name, path):
    """Permissions do not bind root, so the refusal is made here."""
    real = getattr(os, name)

    def refusing(target, *args, **kwargs):
        if str(target) == str(path):
            raise PermissionError(13, "Permission denied")
        return real(target, *args, **kwargs)

    monkeypatch.setattr(os, name, refusing)


async def test_indexing_again_touches_only_what_changed(folder):
    embedded = []
    embedder = FunctionEmbedder(lambda texts: [embedded.append(t) or [1] for t in texts], model="m")
    await folder.store.reembed(embedder)
    files = {"a.md": "same", "b.md": "old", "c.md": "gone", "r.jsonl": rows(x=1, y=2, z=3)}
    assert counts(await folder.index(files)) == (6, 0, 0, 0, 0)
    assert counts(await folder.index(files)) == (0, 0, 0, 6, 0)
    embedded.clear()
    (folder.path / "c.md").unlink()
    report = await folder.index({"b.md": "new", "d.txt": "more", "r.jsonl": rows(x=1, y=4)})
    assert counts(report) == (1, 2, 2, 2, 0)
    assert embedded == ["b\nnew", "d\nmore", "4"]
    assert sorted(hit.text for hit in await folder.hits()) == ["1", "4", "more", "new", "same"]


async def test_a_change_is_seen_though_size_and_time_stay(folder):
    await folder.index({"a.md": "one"})
    before = (folder.path / "a.md").stat()
    folder.write({"a.md": "two"})
    os.utime(folder.path / "a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (await folder.index()).changed == 1


async def test_a_record_may_move_to_another_line_or_file(folder):
    await folder.index({"a.jsonl": rows(x=1), "b.jsonl": rows(y=2, z=3)})
    await folder.index({"a.jsonl": rows(y=2), "b.jsonl": rows(z=3, x=1)})
    places = {hit.doc_id: (hit.source, hit.start_line) for hit in await folder.hits()}
    assert places == {"y": ("a.jsonl", 1), "z": ("b.jsonl", 1), "x": ("b.jsonl", 2)}


async def test_a_folder_that_was_emptied_empties_the_index(folder):
    await folder.index({"a.md": "one", "b.md": "two"})
    assert counts(await folder.index({"a.md": " \n"})) == (0, 0, 1, 1, 1)
    for file in folder.path.iterdir():
        file.unlink()
    assert (await folder.index()).removed == 1


async def test_what_cannot_be_read_now_keeps_its_last_version(folder, monkeypatch):
    await folder.index({"a.md": "one", "sub/b.md": "two", "c.md": "three"})
    refuse(monkeypatch, "scandir", folder.path / "sub")
    report = await folder.index({"a.md": bytes(range(32))})
    assert list(map(str, report.reasons)) == [
        "a.md: it holds binary data, not text; its last version stays indexed",
        "sub: permission denied",
    ]
    assert await folder.ids() == ["a.md", "c.md", "sub/b.md"]


async def test_two_folders_share_an_index_without_harm(folder, tmp_path):
    await folder.index({"README.md": "first", "r.jsonl": rows(x=1)})
    await folder.store.put([Document("mine", (Passage("by code"),))])
    (other := tmp_path / "other").mkdir()
    (other / "README.md").write_text("second")
    (other / "s.jsonl").write_text(rows(x=2, mine=3))
    assert counts(await index_paths(folder.store, other)) == (3, 0, 0, 0, 0)
    assert counts(await index_paths(folder.store, [folder.path, other])) == (0, 0, 0, 5, 0)
    assert {hit.doc_id: (hit.source, hit.text) for hit in await folder.hits()} == {
        "README.md": ("README.md", "first"),
        "other/README.md": ("README.md", "second"),
        "x": ("r.jsonl", "1"),
        "mine": ("mine", "by code"),
        "s.jsonl#x": ("s.jsonl", "2"),
        "s.jsonl#mine": ("s.jsonl", "3"),
    }


async def test_part_of_a_folder_can_be_brought_up_to_date(folder):
    await folder.index({"top.md": "one", "sub/a.md": "two"})
    folder.write({"sub/a.md": "[up](../top.md)", "sub/b.md": "new"})
    assert counts(await index_paths(folder.store, folder.path / "sub")) == (1, 1, 0, 0, 0)
    assert counts(await index_paths(folder.store, folder.path / "sub/a.md")) == (0, 0, 0, 1, 0)
    assert await folder.ids() == ["sub/a.md", "sub/b.md", "top.md"]
    assert await folder.ids('cites("top.md")') == ["sub/a.md"]


async def test_an_outer_folder_takes_over_from_an_inner_one(folder):
    folder.write({"a.md": "outer", "sub/a.md": "inner"})
    await index_paths(folder.store, folder.path / "sub")
    await index_paths(folder.store, [folder.path / "sub", folder.path])
    found = {hit.doc_id: hit.text for hit in await folder.hits()}
    assert found == {"a.md": "outer", "sub/a.md": "inner"}


async def test_a_folder_that_moved_is_not_indexed_twice(folder, tmp_path):
    await folder.index({"a.md": "one", "b.md": "two", "c.md": "three", "r.jsonl": rows(x=1)})
    folder.path = shutil.move(folder.path, tmp_path / "moved")
    (folder.path / "c.md").unlink()
    await folder.index()
    assert await folder.ids() == ["a.md", "b.md", "x"]
    (folder.path / "b.md").unlink()
    assert counts(await folder.index()) == (0, 0, 1, 2, 0)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sub/a.md", "[x](../b%20c.md#part)"),
        ("sub/a.md", "[x][ref]\n\n[ref]: /b%20c.html"),
        ("a.md", "<a href='b c/'>x</a>"),
        ("a.rst", ":doc:`b c`"),
        ("a.rst", ":ref:`words <target>`"),
        ("a.html", "<a href='./b%20c.md?x=1'>x</a>"),
    ],
)
async def test_a_link_is_a_fact_for_as_long_as_its_target_is_there(folder, name, text):
    await folder.index({name: text, "z.md": "`[x](b%20c.md)` [x](https://example.org/b%20c.md)"})
    assert counts(await folder.index({"b c.md": "(target)=\n\n[self](b%20c.md)"})) == (
        1,
        1,
        0,
        1,
        0,
    )
    assert await folder.ids('cites("b c.md")') == [name]
    (folder.path / "b c.md").unlink()
    await folder.index()
    assert await folder.ids('cites("b c.md")') == []


async def test_a_pep_role_cites_its_file(folder):
    await folder.index({"pep-0008.rst": "Style.", "pep-0257.rst": "See :pep:`8#names`."})
    assert await folder.ids('cites("pep-0008.rst")') == ["pep-0257.rst"]


async def test_hidden_and_ignored_files_are_passed_over(folder, tmp_path):
    (tmp_path / ".git/info").mkdir(parents=True)
    (tmp_path / ".git/info/exclude").write_text("private.md")
    (tmp_path / ".gitignore").write_text("*.txt\n/files/build/\n")
    left_out = [".a.md", ".dir/a.md", "a.txt", "build/a.md", "private.md", "sub/a.md", "a.png"]
    kept = ["README", "a.md", "sub/b.txt", "sub/build/c.md", "sub/deep/a.md"]
    rules = {"sub/.gitignore": "\ufeff!b.txt\r\n!\r\n/a.md\r\n"}
    report = await folder.index(dict.fromkeys(left_out + kept, "text") | rules)
    assert await folder.ids() == kept
    assert report.ignored == {"git-ignored": 4, "hidden": 3, "other format": 1}


async def test_a_folder_that_is_named_is_read_though_git_ignores_it(folder, tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".gitignore").write_text("files/\n")
    assert (await folder.index({"a.md": "text"})).added == 1


async def test_copies_and_link_lists_in_built_manuals_are_passed_over(folder):
    sphinx = ["objects.inv", "_sources/a.rst.txt", "genindex.html", "search.html", "a.html"]
    mdbook = ["book-1a2b.js", "print.html", "toc.html", "search.html"]
    names = [*(f"s/{name}" for name in sphinx), *(f"m/{name}" for name in mdbook), "print.html"]
    await folder.index(dict.fromkeys(names, "text"))
    assert await folder.ids() == ["m/search.html", "print.html", "s/a.html"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and named pipes")
async def test_links_out_of_the_folder_and_special_files_are_named_and_not_read(folder, tmp_path):
    (tmp_path / "outside.md").write_text("private")
    for name, target in {
        "a.md": "../outside.md",
        "b.md": "nowhere",
        "loop": ".",
        "in.md": "z.md",
    }.items():
        (folder.path / name).symlink_to(target)
    os.mkfifo(folder.path / "pipe.md")
    report = await folder.index({"z.md": "text"})
    assert [note.source for note in report.reasons] == ["a.md", "b.md", "loop", "pipe.md"]
    assert await folder.ids() == ["in.md", "z.md"]


async def test_a_file_past_the_limit_is_skipped(folder):
    report = await folder.index({"a.txt": b"x" * (FILE_LIMIT + 1), "b.txt": "x"})
    assert (report.added, str(report.reasons[0])) == (1, "a.txt: it is larger than 16 MiB")


async def test_a_folder_past_the_limit_is_refused(folder, monkeypatch):
    monkeypatch.setattr(walk, "FILE_COUNT_LIMIT", 2)
    with pytest.raises(InputError, match="more than 2 files"):
        await folder.index(dict.fromkeys(["a.md", "b.md", "c.md"], "x"))


async def test_a_path_with_nothing_to_read_says_why(folder, monkeypatch):
    with pytest.raises(InputError, match="nowhere does not exist"):
        await index_paths(folder.store, folder.path / "nowhere")
    with pytest.raises(InputError, match="files: it is empty"):
        await folder.index()
    with pytest.raises(
        InputError, match=r"only \.md, .* \(passed over: 1 other format \[1 .png\]\)"
    ):
        await folder.index({"a.png": "x"})
    with pytest.raises(InputError, match=r"a\.png: only \.md"):
        await index_paths(folder.store, folder.path / "a.png")
    refuse(monkeypatch, "scandir", folder.path)
    with pytest.raises(InputError, match=r"cannot read .*files: permission denied"):
        await folder.index()


async def test_progress_rises_to_the_total(folder):
    folder.write({"r.jsonl": rows(**{f"r{n}": "word " * 9 for n in range(1200)}), "z.md": "x"})
    seen = []
    await index_paths(folder.store, folder.path, on_progress=seen.append)
    done = [progress.done for progress in seen]
    assert done == sorted(done)
    assert (
        done[0] < done[-1] == seen[-1].total == sum(f.stat().st_size for f in folder.path.iterdir())
    )


async def test_reading_waits_for_a_stalled_writer_and_a_cancelled_run_resumes(folder, monkeypatch):
    stalled, ahead, batches = threading.Event(), asyncio.Event(), []
    loop, next_batch = asyncio.get_running_loop(), BatchReader.next_batch

    async def embed(texts):
        if stalled.is_set():
            await asyncio.Event().wait()
        return [[1]] * len(texts)

    def counted(self, size):
        batches.append(next_batch(self, size))
        if len(batches) == 3:
            loop.call_soon_threadsafe(ahead.set)
        return batches[-1]

    monkeypatch.setattr(BatchReader, "next_batch", counted)
    await folder.store.reembed(FunctionEmbedder(embed, model="m"))
    total = 12 * EMBEDDED_BATCH_PASSAGES
    stalled.set()
    task = asyncio.create_task(
        folder.index({"r.jsonl": rows(**{f"r{n}": n for n in range(total)})})
    )
    await ahead.wait()
    await asyncio.wait([task], timeout=0.3)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert len(batches) <= 4
    stalled.clear()
    assert (await folder.index()).added == total
