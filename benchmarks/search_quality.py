"""nDCG@10 of text and hybrid search on judged collections, beside bm25s.

    python -m benchmarks.search_quality DATA [--embed] [--keep FOLDER]

Each folder in DATA with corpus.jsonl, queries.jsonl and qrels.tsv (the BEIR layout) is indexed as
`frameweave index` would, and searched for the best passage of ten documents.
"""

import argparse
import asyncio
import json
import math
import statistics
import tempfile
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

from frameweave.stores import open_store
from frameweave.stores.embeddings import OnnxEmbedder
from frameweave.stores.ingest import index_paths

DEPTH = 10


def read_records(path):
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def read_judgements(folder):
    """The grade of each relevant document, for each query that has one."""
    grades = defaultdict(dict)
    for line in (folder / "qrels.tsv").read_text().splitlines()[1:]:
        query_id, doc_id, grade = line.split("\t")
        if int(grade) > 0:
            grades[query_id][doc_id] = int(grade)
    return grades


def ndcg(ranking, grades):
    def gain(values):
        return sum(value / math.log2(place) for place, value in enumerate(values[:DEPTH], 2))

    ideal = gain(sorted(grades.values(), reverse=True))
    return gain([grades.get(doc_id, 0) for doc_id in ranking]) / ideal


async def frameweave_rankings(folder, queries, index, embedder):
    rankings = {}
    async with open_store(index, embedder=embedder) as store:
        await index_paths(store, folder / "corpus.jsonl")
        if embedder:
            await store.reembed(embedder)
        for mode in ("text", "vector", "hybrid") if embedder else ("text",):
            results = [
                await store.search(query, mode=mode, limit=DEPTH, per_document=1)
                for query in queries
            ]
            rankings[mode] = [[hit.doc_id for hit in result.hits] for result in results]
    return rankings


def bm25s_rankings(folder, queries):
    import bm25s
    import Stemmer

    records = read_records(folder / "corpus.jsonl")
    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    texts = [f"{record.get('title', '')} {record['text']}" for record in records]
    index = bm25s.BM25()
    index.index(bm25s.tokenize(texts, **options), show_progress=False)
    found, _ = index.retrieve(bm25s.tokenize(queries, **options), k=DEPTH, show_progress=False)
    return [[records[place]["_id"] for place in row] for row in found]


async def measure(folder, keep, embedder):
    grades = read_judgements(folder)
    judged = [query for query in read_records(folder / "queries.jsonl") if query["_id"] in grades]
    queries = [query["text"] for query in judged]
    rankings = await frameweave_rankings(folder, queries, keep / f"{folder.name}.db", embedder)
    if find_spec("bm25s"):
        rankings["bm25s"] = bm25s_rankings(folder, queries)
    figures = []
    for name, found in rankings.items():
        pairs = zip(found, judged, strict=True)
        mean = statistics.fmean(ndcg(ranking, grades[query["_id"]]) for ranking, query in pairs)
        figures.append(f"{name} {mean:.4f}")
    print(f"{folder.name:<12} {len(queries):>5} queries  {'  '.join(figures)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a collection, or a folder of them")
    parser.add_argument("--embed", action="store_true", help="also measure vector and hybrid")
    parser.add_argument("--threads", type=int, help="for the embedding model")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the indexes between runs")
    options = parser.parse_args()
    folders = sorted(path.parent for path in options.data.glob("**/qrels.tsv"))
    if not folders:
        parser.error(f"there is no qrels.tsv under {options.data}")
    embedder = OnnxEmbedder(threads=options.threads) if options.embed else None
    with tempfile.TemporaryDirectory() as scratch:
        keep = options.keep or Path(scratch)
        keep.mkdir(parents=True, exist_ok=True)
        for folder in folders:
            asyncio.run(measure(folder, keep, embedder))


if __name__ == "__main__":
    main()
