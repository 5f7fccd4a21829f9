"""Filtered text search on 100,000 passages, beside a bare FTS5 query, tantivy and LanceDB.

    python -m benchmarks.search_speed DATA [--passages N] [--peers NAME ...] [--keep FOLDER]

Passages are sentences drawn from each corpus.jsonl in DATA, and queries are a few words from each
queries.jsonl. Every passage is a document of its own, which gives a filter the most to do.
The engines take turns on each query, and no query is asked twice. The bare query has no filter.
"""

import argparse
import asyncio
import json
import random
import re
import sqlite3
import statistics
import tempfile
import time
from collections import defaultdict
from datetime import datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

from frameweave.stores import (
    Document,
    Fact,
    Passage,
    Period,
    cites_doc,
    field_filter,
    leaf_scope,
    open_store,
    written_between,
)
from frameweave.stores.model.terms import query_words

LIMIT = 10
LOTS = 1000
DAY_ZERO = datetime(1975, 1, 1)
CLOCKS = {"wall": time.perf_counter, "processor": time.process_time}

# Each passage draws a lot. Its field, date, folder and citation all follow from that, so every
# filter is a range of lots, which the peers can be given too and every hit is checked against.
CASES = {
    "no filter": (None, range(LOTS)),
    "field, 0.1%": (field_filter("lot", lt=1), range(1)),
    "field, 10%": (field_filter("lot", lt=100), range(100)),
    "field, 90%": (field_filter("lot", lt=900), range(900)),
    "not(field), 90%": (~field_filter("lot", lt=100), range(100, LOTS)),
    "not(field), 0.1%": (~field_filter("lot", lt=999), range(999, LOTS)),
    "field, 2%": (field_filter("lot", lt=20), range(20)),
    "cites, 0.1%": (cites_doc("lot:7"), range(7, 8)),
    "date, 10%": (written_between(DAY_ZERO, DAY_ZERO + timedelta(100)), range(100)),
    "tree, 10%": (leaf_scope(path="3"), range(300, 400)),
    "not(tree) and date, 80%": (
        ~leaf_scope(path="0") & written_between(DAY_ZERO, DAY_ZERO + timedelta(900)),
        range(100, 900),
    ),
}


def read_texts(data, name):
    for path in sorted(data.glob(f"**/{name}")):
        with path.open(encoding="utf-8") as lines:
            yield from (text for line in lines if (text := json.loads(line)["text"]).isascii())


def make_work(data, passages, queries):
    rng = random.Random(1)
    parts = (part for text in read_texts(data, "corpus.jsonl") for part in re.split(r"\.\s", text))
    sentences = [part for part in parts if len(part) > 30]
    rows = [(". ".join(rng.sample(sentences, 4)), rng.randrange(LOTS)) for _ in range(passages)]
    asked = [query_words(text) for text in read_texts(data, "queries.jsonl")]
    asked = [[word for word in words if word.isalpha()] for words in asked]
    asked = rng.sample([words for words in asked if len(words) >= 4], queries)
    return rows, [rng.sample(words, 4) for words in asked]


def document(number, text, lot):
    written = Fact("written_at", time=Period.at(DAY_ZERO + timedelta(lot)))
    return Document(
        str(number),
        (Passage(text),),
        facts=(written, Fact("cites", f"lot:{lot}")),
        metadata={"lot": lot},
        path=(str(lot // 100), str(number)),
    )


async def fill(store, rows):
    """A kept index that was left unfinished is continued."""
    for start in range((await store.info()).passages, len(rows), 500):
        batch = enumerate(rows[start : start + 500], start)
        await store.put(document(number, *row) for number, row in batch)


def bare_fts5(folder, rows):
    fresh = not (folder / "bare.db").exists()
    db = sqlite3.connect(folder / "bare.db")
    if fresh:
        with db:
            db.execute("CREATE VIRTUAL TABLE t USING fts5(text, tokenize='porter unicode61')")
            db.executemany("INSERT INTO t VALUES (?)", ((text,) for text, _ in rows))
    # Of the two usual spellings this is the faster, and it fetches no text.
    sql = "SELECT rowid FROM t WHERE t MATCH ? ORDER BY bm25(t) LIMIT ?"

    def search(words, lots):
        db.execute(sql, (" OR ".join(words), LIMIT)).fetchall()
        return []

    return search


def tantivy_engine(folder, rows):
    import tantivy

    builder = tantivy.SchemaBuilder()
    builder.add_text_field("text", stored=True, tokenizer_name="en_stem")
    builder.add_integer_field("lot", stored=True, indexed=True, fast=True)
    schema = builder.build()
    (folder / "tantivy").mkdir(exist_ok=True)
    index = tantivy.Index(schema, path=str(folder / "tantivy"))
    if not index.searcher().num_docs:
        writer = index.writer(num_threads=1)
        for text, lot in rows:
            writer.add_document(tantivy.Document(text=text, lot=lot))
        writer.commit()
        writer.wait_merging_threads()
        index.reload()
    searcher = index.searcher()

    def search(words, lots):
        query = " ".join(words)
        if len(lots) < LOTS:
            query = f"+({query}) +lot:[{lots[0]} TO {lots[-1]}]"
        found = searcher.search(index.parse_query(query, ["text"]), LIMIT, count=False)
        return [searcher.doc(address)["lot"][0] for _, address in found.hits]

    return search


def lancedb_engine(folder, rows):
    import lancedb
    from lancedb.index import FTS, BTree

    fresh = not (folder / "lance").exists()
    db = lancedb.connect(folder / "lance")
    if fresh:
        table = db.create_table("passages", [{"text": text, "lot": lot} for text, lot in rows])
        table.create_index("text", config=FTS())
        table.create_index("lot", config=BTree())
    table = db.open_table("passages")

    def search(words, lots):
        query = table.search(" ".join(words), query_type="fts").limit(LIMIT)
        if len(lots) < LOTS:
            query = query.where(f"lot BETWEEN {lots[0]} AND {lots[-1]}", prefilter=True)
        return [row["lot"] for row in query.to_list()]

    return search


PEERS = {"sqlite3": bare_fts5, "tantivy": tantivy_engine, "lancedb": lancedb_engine}


async def time_case(clock, store, peers, queries, filter, lots):
    """Milliseconds for each query, by engine."""
    times, results = defaultdict(list), []
    for words in queries:
        start = clock()
        results.append(await store.search(" ".join(words), filter=filter))
        times["frameweave"].append((clock() - start) * 1000)
        for name, search in peers.items():
            start = clock()
            found = search(words, lots)
            times[name].append((clock() - start) * 1000)
            assert all(lot in lots for lot in found), f"a hit from {name} fails the filter"
    for result in results:
        assert all(hit.metadata["lot"] in lots for hit in result.hits), "a hit fails the filter"
    return times


async def time_replacing(clock, store, rows, queries):
    """Milliseconds to replace one document, and for the search that follows."""
    puts, searches = [], []
    rng = random.Random(2)
    for words in queries:
        number = rng.randrange(len(rows))
        start = clock()
        await store.put([document(number, *rows[number])])
        puts.append((clock() - start) * 1000)
        searches += (await time_case(clock, store, {}, [words], *CASES["field, 2%"]))["frameweave"]
    return statistics.median(puts), statistics.median(searches)


async def measure(clock, folder, rows, queries, peer_names):
    peers = {name: PEERS[name](folder, rows) for name in peer_names if find_spec(name)}
    sets = len(CASES) + 2
    warming, replacing, *unseen = (queries[start::sets] for start in range(sets))
    async with open_store(folder / "frameweave.db") as store:
        await fill(store, rows)
        await time_case(clock, store, peers, warming, *CASES["no filter"])
        names = ["frameweave", *peers, "our slowest"]
        print(f"{'median ms':<24}", *(f"{name:>11}" for name in names))
        ratios = defaultdict(list)
        for (case, (filter, lots)), asked in zip(CASES.items(), unseen, strict=True):
            times = await time_case(clock, store, peers, asked, filter, lots)
            medians = {name: statistics.median(each) for name, each in times.items()}
            figures = (*medians.values(), max(times["frameweave"]))
            print(f"{case:<24}", *(f"{figure:>11.2f}" for figure in figures), flush=True)
            for name in peers:
                ratios[name].append(medians["frameweave"] / medians[name])
        for name, each in ratios.items():
            print(f"ours / {name}: median row {statistics.median(each):.2f}, worst {max(each):.2f}")
        put, search = await time_replacing(clock, store, rows, replacing)
        print(f"replacing one document: {put:.2f} ms, and the next search: {search:.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder of collections in the BEIR layout")
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=30, help="for each row")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--keep", type=Path, help="a folder that keeps the indexes between runs")
    parser.add_argument("--clock", choices=CLOCKS, default="wall")
    options = parser.parse_args()
    if not any(options.data.glob("**/corpus.jsonl")):
        parser.error(f"there is no corpus.jsonl under {options.data}")
    rows, queries = make_work(options.data, options.passages, options.queries * (len(CASES) + 2))
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)) / str(options.passages)
        folder.mkdir(parents=True, exist_ok=True)
        asyncio.run(measure(CLOCKS[options.clock], folder, rows, queries, options.peers))


if __name__ == "__main__":
    main()
