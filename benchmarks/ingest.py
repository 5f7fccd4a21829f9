"""How indexing scales: time and peak memory at 10,000 and 100,000 passages.

    python -m benchmarks.ingest DATA [--formats md csv] [--sizes 10000 100000] [--beside PYTHON]

The files are made of sentences from DATA/cacm/corpus.jsonl. Each run is `frameweave index` in a
process of its own. The time for an index of one passage is taken off, since start-up would
otherwise make the larger run look better than it is. `--beside` names the interpreter of another
installation of frameweave, which takes turns with this one on the same files.
"""

import argparse
import csv
import html
import json
import os
import random
import statistics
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
MAIN = "import sys, frameweave.cli as c; sys.exit(c.main())"


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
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


def index(python: str, folder: Path, db: Path) -> Cost:
    started = time.perf_counter()
    command = [python, "-c", MAIN, "index", str(folder), "--db", str(db)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"indexing {folder} failed")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes)


def count_passages(python: str, db: Path) -> int:
    """Asked of another process, since a child's peak memory starts from its parent's."""
    script = (
        "import asyncio, sys, frameweave.stores as stores\n"
        "async def main():\n"
        "    async with stores.open_store(sys.argv[1]) as store:\n"
        "        print((await store.info()).passages)\n"
        "asyncio.run(main())"
    )
    return int(subprocess.check_output([python, "-c", script, db]))


def run_once(python: str, folder: Path, size: int) -> tuple[float, ...]:
    """Seconds, processor seconds and peak MB for a new index, and seconds for indexing again."""
    with tempfile.TemporaryDirectory() as scratch:
        db = Path(scratch, "index.db")
        start_up = index(python, folder.with_name("1"), db.with_name("one.db"))
        first, again = index(python, folder, db), index(python, folder, db)
        if (found := count_passages(python, db)) != size:
            raise SystemExit(f"expected {size} passages, and the index has {found}")
    return (
        first.seconds - start_up.seconds,
        first.processor_seconds - start_up.processor_seconds,
        first.megabytes,
        max(0, again.seconds - start_up.seconds),
    )


def measure(kind: str, options: argparse.Namespace, scratch: Path) -> Iterator[str]:
    pythons = {"this": sys.executable} | ({"other": options.beside} if options.beside else {})
    for size in {1, *options.sizes}:
        write_files(scratch / str(size), kind, size, options.data)
    for size in options.sizes:
        rounds = [
            {name: run_once(python, scratch / str(size), size) for name, python in pythons.items()}
            for _ in range(options.rounds)
        ]
        for name in pythons:
            columns = zip(*(each[name] for each in rounds), strict=True)
            figures = " | ".join(f"{statistics.median(column):.1f}" for column in columns)
            yield f"| {kind} | {size:,} | {name} | {figures} |"


def main() -> None:
    formats = [*SECTION, "jsonl", "csv"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--formats", nargs="+", choices=formats, default=formats)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--beside", metavar="PYTHON")
    parser.add_argument("--rounds", type=int, default=1, help="the median is given")
    options = parser.parse_args()
    print("| Format | Passages | Version | Seconds | Processor | Peak MB | Seconds, unchanged |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for kind in options.formats:
        with tempfile.TemporaryDirectory() as scratch:
            for row in measure(kind, options, Path(scratch)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
