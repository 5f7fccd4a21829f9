import asyncio
import json
import signal

import pytest

from frameweave.stores import open_store

from .test_index_and_search import COMMAND

pytest.importorskip("watchfiles", reason="needs the 'watch' extra")


@pytest.fixture
async def watch(tmp_path):
    """Starts the command, and gives a function that waits until the index holds some texts."""
    db, started = tmp_path / "x.db", []

    async def start(path):
        arguments = ["index", path, "--db", db, "--watch", "--json"]
        process = await asyncio.create_subprocess_exec(
            *COMMAND, *arguments, stdout=asyncio.subprocess.PIPE
        )
        started.append(process)
        json.loads(await process.stdout.readline())

        async def holds(*texts):
            async with open_store(db) as store:
                while True:
                    hits = (await store.search(filter='not(field("x", eq=1))')).hits
                    if sorted(hit.text for hit in hits) == list(texts):
                        return
                    assert await process.stdout.readline()

        return holds

    yield start
    for process in started:
        process.send_signal(signal.SIGINT)
        await process.communicate()
        assert process.returncode == 130


async def test_a_folder_that_starts_empty_and_holds_the_index_is_followed(watch, tmp_path):
    holds = await watch(tmp_path)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.md").write_text("one")
    await holds("one")
    (tmp_path / "sub/a.md").write_text("two")
    await holds("two")
    (tmp_path / "sub").rename(tmp_path / ".trash")
    await holds()


async def test_a_file_that_is_saved_by_replacing_it_is_followed(watch, tmp_path):
    (tmp_path / "a.md").write_text("one")
    holds = await watch(tmp_path / "a.md")
    for text in ("two", "three"):
        (tmp_path / "a.tmp").write_text(text)
        (tmp_path / "a.tmp").replace(tmp_path / "a.md")
        await holds(text)
