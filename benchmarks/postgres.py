"""PostgreSQL beside SQLite: nDCG@10 on judged collections, or the time to write and search.

    python -m benchmarks.postgres quality DATA --server ADDRESS [--embed]
    python -m benchmarks.postgres speed DATA --server ADDRESS [--passages N]

The work is that of `search_quality` and `search_speed`. Each store gets a new database on the
server, which is dropped afterwards, so the address must be of a user who may create one.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from frameweave.frames import new_id
from frameweave.stores import open_store
from frameweave.stores.embeddings import FunctionEmbedder, OnnxEmbedder

from . import search_quality, search_speed

WIDTH = 384


@contextmanager
def empty_stores(server):
    """The address of a new store on each backend."""
    name = f"frameweave_benchmark_{new_id()[-8:].lower()}"
    with psycopg.connect(server, autocommit=True) as admin, tempfile.TemporaryDirectory() as folder:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            address = urlsplit(server)._replace(path=f"/{name}").geturl()
            yield {"SQLite": f"{folder}/index.db", "PostgreSQL": address}
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def embedding_once(embedder):
    """Both backends get the same vectors, for the time of one."""
    known = {}

    async def embed(texts):
        if new := [text for text in texts if text not in known]:
            known.update(zip(new, await embedder.embed(new), strict=True))
        return [known[text] for text in texts]

    return FunctionEmbedder(embed, model=embedder.model)


async def quality(folder, addresses, embedder):
    grades = search_quality.read_judgements(folder)
    records = search_quality.read_records(folder / "queries.jsonl")
    queries = {query["_id"]: query["text"] for query in records if query["_id"] in grades}
    ours, theirs = [
        await search_quality.frameweave_rankings(
            folder, queries.values(), addresses[name], embedder
        )
        for name in ("PostgreSQL", "SQLite")
    ]

    def mean(rankings):
        return statistics.fmean(map(search_quality.ndcg, rankings, map(grades.get, queries)))

    for mode in ours:
        same = sum(one == other for one, other in zip(ours[mode], theirs[mode], strict=True))
        print(
            f"{folder.name:<12} {mode:<7} SQLite {mean(theirs[mode]):.3f}  PostgreSQL "
            f"{mean(ours[mode]):.3f}  the same ten for {same} of {len(queries)} queries",
            flush=True,
        )


def random_vectors(texts):
    """An exact scan takes as long whatever the numbers are."""
    return [list(random.Random(text).randbytes(WIDTH)) for text in texts]


async def seconds(work):
    start = time.perf_counter()
    await work
    return time.perf_counter() - start


async def speed(addresses, rows, queries):
    opened = partial(open_store, embedder=FunctionEmbedder(random_vectors, model="random"))
    async with opened(addresses["SQLite"]) as sqlite, opened(addresses["PostgreSQL"]) as postgres:
        stores = (sqlite, postgres)

        def report(name, one, other):
            print(f"{name:<32} {one:>10.2f} {other:>10.2f} {other / one:>7.2f}", flush=True)

        async def compare(name, work):
            """The backends take turns on each query, and the first round warms their caches."""
            for _ in range(2):
                times = [[await seconds(work(each, text)) for each in stores] for text in queries]
            report(name, *(statistics.median(column) * 1000 for column in zip(*times, strict=True)))

        print(f"{'median ms':<32} {'SQLite':>10} {'PostgreSQL':>10} {'ratio':>7}")
        report("fill, in seconds", *[await seconds(search_speed.fill(s, rows)) for s in stores])
        # Autovacuum would do this within a minute or so.
        with psycopg.connect(addresses["PostgreSQL"], autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")
        for case, (filter, *_) in search_speed.CASES.items():
            await compare(
                f"text, {case}", lambda s, q, f=filter: s.search(q, mode="text", filter=f)
            )
        for mode in ("vector", "hybrid"):
            await compare(mode, lambda store, text, mode=mode: store.search(text, mode=mode))
        await compare("memory write", lambda store, text: store.memory.write(text, text, text=""))
        await compare("memory get", lambda store, text: store.memory.get(text))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=("quality", "speed"))
    parser.add_argument("data", type=Path, help="a collection, or a folder of them")
    parser.add_argument("--server", required=True, help="a postgresql:// address")
    parser.add_argument("--embed", action="store_true", help="also measure vector and hybrid")
    parser.add_argument("--threads", type=int, help="for the embedding model")
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=30)
    options = parser.parse_args()
    folders = sorted(path.parent for path in options.data.glob("**/qrels.tsv"))
    if not folders:
        parser.error(f"there is no qrels.tsv under {options.data}")
    if options.measure == "speed":
        rows, queries = search_speed.make_work(options.data, options.passages, options.queries)
        with empty_stores(options.server) as addresses:
            asyncio.run(speed(addresses, rows, [" ".join(words) for words in queries]))
        return
    embedder = embedding_once(OnnxEmbedder(threads=options.threads)) if options.embed else None
    for folder in folders:
        with empty_stores(options.server) as addresses:
            asyncio.run(quality(folder, addresses, embedder))


if __name__ == "__main__":
    main()
