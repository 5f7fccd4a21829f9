"""How indexing scales: time and peak memory at 10,000 and 100,000 passages.

    python -m benchmarks.ingest DATA [--formats md csv] [--sizes 10000 100000]

The files are made of sentences from DATA/cacm/corpus.jsonl. Each run is `frameweave index` in a
process of its own. The time for an index of one passage is taken off, since start-up would
otherwise make the larger run look better than it is.
"""

import argparse
import csv
import html
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

SECTIONS_A_FILE = 20
SECTION = {
    "md": "## {}\n\n{}\n\n",
    "rst": "{}\n====================\n\n{}\n\n",
    "html": "<h2>{}</h2>\n<p>{}</p>\n",
}
COMMAND = [sys.executable, "-c", "import sys, frameweave.cli as c; sys.exit(c.main())"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def texts(data: Path) -> Iterator[str]:
    with open(data / "cacm/corpus.jsonl", encoding="utf-8") as corpus:
        sentences = [s for line in corpus for s in json.loads(line)["text"].split(". ") if s]
    sentences = [sentence for sentence in sentences if len(sentence) < 300]
    chance = random.Random(0)
    while True:
        yield "It says: " + ". ".join(chance.choices(sentences, k=4))


def write_files(folder: Path, kind: str, count: int, data: Path) -> None:
    folder.mkdir()
    passages = enumerate(islice(texts(data), count))
    if kind in SECTION:
        while sections := list(islice(passages, SECTIONS_A_FILE)):
            escape = html.escape if kind == "html" else str
            parts = (SECTION[kind].format(f"Part {n}", escape(text)) for n, text in sections)
            (folder / f"{sections[0][0]}.{kind}").write_text("".join(parts), encoding="utf-8")
        return
    rows = (
        {"id": n, "title": f"Part {n}", "text": text, "date": f"{1900 + n % 100}-01-31", "n": n % 9}
        for n, text in passages
    )
    with open(folder / f"rows.{kind}", "w", encoding="utf-8", newline="") as file:
        if kind == "jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            writer = csv.DictWriter(file, ["id", "title", "text", "date", "n"])
            writer.writeheader()
            writer.writerows(rows)


def index(folder: Path) -> Cost:
    started = time.perf_counter()
    arguments = ["index", str(folder), "--db", f"{folder}.db"]
    child = subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"indexing {folder} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - started, usage.ru_maxrss * unit / 1e6)


def count_passages(db: str) -> int:
    """Asked of another process, since a child's peak memory starts from its parent's."""
    script = (
        "import asyncio, sys, frameweave.stores as stores\n"
        "async def main():\n"
        "    async with stores.open_store(sys.argv[1]) as store:\n"
        "        print((await store.info()).passages)\n"
        "asyncio.run(main())"
    )
    return int(subprocess.check_output([sys.executable, "-c", script, db]))


def measure(kind: str, sizes: list[int], data: Path, scratch: Path) -> Iterator[str]:
    write_files(scratch / "one", kind, 1, data)
    start_up = index(scratch / "one").seconds
    for size in sizes:
        folder = scratch / str(size)
        write_files(folder, kind, size, data)
        first, again = index(folder), index(folder)
        if (found := count_passages(f"{folder}.db")) != size:
            raise SystemExit(f"expected {size} passages from {kind}, and the index has {found}")
        seconds = first.seconds - start_up
        yield (
            f"| {kind} | {size:,} | {seconds:.1f} | {seconds / size * 1e6:.0f} "
            f"| {first.megabytes:.0f} | {max(0, again.seconds - start_up):.1f} |"
        )


def main() -> None:
    formats = [*SECTION, "jsonl", "csv"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--formats", nargs="+", choices=formats, default=formats)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000])
    options = parser.parse_args()
    print("| Format | Passages | Seconds | µs a passage | Peak MB | Seconds, unchanged |")
    print("|---|--:|--:|--:|--:|--:|")
    for kind in options.formats:
        with tempfile.TemporaryDirectory() as scratch:
            for row in measure(kind, options.sizes, options.data, Path(scratch)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
