"""How often tree search cites the right place, beside flat BM25, and how often it declines.

    python -m benchmarks.answers DATA [--embed] [--threads N] [--cache FOLDER] [--only NAME]

DATA holds `fairytaleqa/` (BEIR files) and any folders like `rust-book/`, with the documents in
`src/` and a `questions.jsonl` of `text`, `kind` and `gold` (`source`, `start_line`, `end_line`).
The flat baseline is SQLite's own FTS5 with the Porter stemmer, and shares no code with the store.
"""

import argparse
import asyncio
import csv
import json
import re
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from frameweave.frames import ToolCall, TreeNode, TreeQuery
from frameweave.harness import TreeSearch
from frameweave.stores import Embedder, Store, open_store
from frameweave.stores.embeddings import OnnxEmbedder
from frameweave.stores.filters import field_filter
from frameweave.stores.ingest import index_paths

Found = list[TreeNode | None]


@dataclass
class Question:
    text: str
    group: str
    is_right: Callable[[TreeNode], bool] | None
    """None if the right answer is to decline."""


@dataclass
class Table:
    marks: dict[str, dict[str, list[bool]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )

    def add(self, method: str, questions: list[Question], found: Found) -> None:
        for question, leaf in zip(questions, found, strict=True):
            if question.is_right is None:
                self.marks[method][f"{question.group} declined"].append(leaf is None)
                continue
            for column in dict.fromkeys(("hit@1", f"hit@1 {question.group}".strip())):
                self.marks[method][column].append(leaf is not None and question.is_right(leaf))
            self.marks[method]["wrongly declined"].append(leaf is None)

    def show(self, title: str) -> None:
        first = next(iter(self.marks.values()))
        columns = sorted(first, key=lambda column: (not column.startswith("hit"), column))
        print(f"\n| {title} | " + " | ".join(f"{c} ({len(first[c])})" for c in columns) + " |")
        print("|---" * (len(columns) + 1) + "|")
        for method, marks in self.marks.items():
            cells = (f"{sum(marks[c]) / len(marks[c]):.3f}" for c in columns)
            print(f"| {method} | {' | '.join(cells)} |")


async def by_tree(store: Store, questions: list[Question], **options: Any) -> Found:
    search = TreeSearch(store, **options)
    async with search.open() as connection:
        return [
            (await connection.call(ToolCall(search.name, {"query": question.text}))).unwrap().leaf
            for question in questions
        ]


async def sections_of(store: Store) -> list[list[TreeNode]]:
    """The passages that stand directly under each heading."""
    sections: dict[str | None, list[TreeNode]] = defaultdict(list)
    pending: list[tuple[str | None, str | None]] = [(None, None)]
    async with store.trees.open() as connection:
        while pending:
            parent, cursor = pending.pop()
            request = TreeQuery("main", "children", parent, cursor=cursor)
            page = (await connection.call(request)).unwrap()
            pending += [(parent, page.cursor)] if page.cursor else []
            for node in page.nodes:
                if node.kind == "passage":
                    sections[parent].append(node)
                else:
                    pending.append((node.node_id, None))
    return list(sections.values())


def by_flat_bm25(units: list[list[TreeNode]], questions: list[Question]) -> Found:
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE flat USING fts5(text, tokenize='porter unicode61')")
        texts = ("\n".join(passage.text for passage in unit) for unit in units)
        db.executemany("INSERT INTO flat(rowid, text) VALUES (?, ?)", enumerate(texts))
        found: Found = []
        for question in questions:
            words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question.text))
            best = "SELECT rowid FROM flat WHERE flat MATCH ? ORDER BY rank LIMIT 1"
            row = db.execute(best, [words or '""']).fetchone()
            found.append(units[row[0]][0] if row else None)
        return found


async def compare(table: Table, stores: Iterable[Store], questions: list[Question]) -> None:
    """`stores` are the same index opened for text only and then, perhaps, with its embedder."""
    text, *embedded = stores
    sections = await sections_of(text)
    passages = [[passage] for section in sections for passage in section]
    table.add("flat BM25, sections", questions, by_flat_bm25(sections, questions))
    table.add("flat BM25, passages", questions, by_flat_bm25(passages, questions))
    table.add("`ask`", questions, await by_tree(text, questions))
    for store in embedded:
        table.add("`ask --embed`", questions, await by_tree(store, questions))


@asynccontextmanager
async def indexed(path: Path, db: Path, embedder: Embedder | None) -> AsyncIterator[list[Store]]:
    async with open_store(db, embedder=embedder) as store, open_store(db) as text_only:
        await index_paths(store, path)
        if embedder is not None:
            await store.reembed(embedder)
        yield [text_only, store] if embedder else [text_only]


def rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def starts_in(gold: list[dict[str, Any]]) -> Callable[[TreeNode], bool]:
    return lambda leaf: any(
        leaf.citations[0].source == place["source"]
        and place["start_line"] <= leaf.citations[0].start_line <= place["end_line"]
        for place in gold
    )


def one_of(doc_ids: set[str]) -> Callable[[TreeNode], bool]:
    return lambda leaf: leaf.doc_id in doc_ids


async def documentation(folder: Path, db: Path, embedder: Embedder | None) -> Table:
    questions = [
        Question(row["text"], row["kind"], starts_in(row["gold"]) if row["gold"] else None)
        for row in rows(folder / "questions.jsonl")
    ]
    table = Table()
    async with indexed(folder / "src", db, embedder) as stores:
        await compare(table, stores, questions)
    return table


async def fairytaleqa(folder: Path, db: Path, embedder: Embedder | None) -> Table:
    relevant: dict[str, set[str]] = defaultdict(set)
    with (folder / "qrels.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            relevant[row["query-id"]].add(row["corpus-id"])
    stories: dict[str, list[Question]] = defaultdict(list)
    for query in rows(folder / "queries.jsonl"):
        question = Question(query["text"], "", one_of(relevant[query["_id"]]))
        stories[query["metadata"]["story"]].append(question)
    table = Table()
    async with indexed(folder / "corpus.jsonl", db, embedder) as stores:
        for story, questions in stories.items():
            scope = field_filter("path", contains=story)
            await compare(table, (store.scoped(scope) for store in stores), questions)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--embed", action="store_true", help="also search with vectors")
    parser.add_argument("--cache", type=Path, help="a folder to keep the indexes in")
    parser.add_argument("--threads", type=int, help="for the embedding model")
    parser.add_argument("--only", help="the name of one set")
    options = parser.parse_args()
    sets = {path.parent.name: documentation for path in options.data.glob("*/questions.jsonl")}
    if (options.data / "fairytaleqa").is_dir():
        sets["fairytaleqa"] = fairytaleqa
    if not sets or options.only not in (None, *sets):
        parser.error(f"{options.data} holds these sets: {', '.join(sets) or 'none'}")
    embedder = OnnxEmbedder(threads=options.threads) if options.embed else None
    with tempfile.TemporaryDirectory() as scratch:
        cache = options.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        for name in [options.only] if options.only else sets:
            measure = sets[name](options.data / name, cache / f"{name}.db", embedder)
            asyncio.run(measure).show(name)


if __name__ == "__main__":
    main()
