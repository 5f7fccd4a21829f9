"""Copies an edge's texts to a file: `python -m tests.nats.reader URL SUBJECT FILE`."""

import asyncio
import sys

from frameweave.combinators.nats import DurableEdge


async def main(url, subject, file):
    async with DurableEdge(url, subject).source().stream() as out:
        async for frame in out:
            file.write(f"{frame.text}\n".encode())


if __name__ == "__main__":
    with open(sys.argv[3], "ab", buffering=0) as log:
        asyncio.run(main(sys.argv[1], sys.argv[2], log))
