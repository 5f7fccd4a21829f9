import subprocess
import sys

# The first search opens a reader. The limit is lowered in a process of its own, to spare the suite.
STARVED = """
import asyncio, resource, sys
from frameweave.frames import InputError
from frameweave.stores import Document, Passage, open_store

async def main():
    async with open_store(":memory:") as other:
        await other.search("kettle")  # Imports what a search needs, while files still open.
    async with open_store(sys.argv[1]) as store:
        await store.put([Document("a", (Passage("A kettle."),))])
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        found = await asyncio.gather(
            *(store.search("kettle") for _ in range(8)), return_exceptions=True
        )
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        print(next(error for error in found if isinstance(error, InputError)))
        print((await store.search("kettle")).hits[0].text)

asyncio.run(main())
"""


def test_a_store_that_runs_out_of_files_says_so_and_recovers(tmp_path):
    command = [sys.executable, "-c", STARVED, str(tmp_path / "app.db")]
    error, text = subprocess.check_output(command, text=True).splitlines()
    assert "the limit on open files" in error
    assert text == "A kettle."
