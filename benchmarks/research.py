"""How often research with no model quotes the answer.

    python -m benchmarks.research DATA

DATA holds `fairytaleqa/` and `xquad-zh/` (BEIR files, with each answer in its query's metadata).
A story or an article is one document, and the question is the query. Only questions whose answer
stands in the document word for word are asked. The baseline takes as many sentences, by the number
of the question's words that each has.
"""

import argparse
import asyncio
import csv
import json
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from frameweave.harness.quoting import sentences
from frameweave.harness.research import Research
from frameweave.stores import open_store
from frameweave.stores.model.terms import query_terms, terms


def questions(data: Path) -> Iterator[tuple[str, str, str]]:
    """A document's text, a question about it, and the answer."""
    parts = defaultdict(list)
    for row in map(json.loads, (data / "corpus.jsonl").read_text("utf-8").splitlines()):
        parts[row["_id"].partition("#")[0]].append(row["text"])
    with (data / "qrels.tsv").open(encoding="utf-8") as file:
        homes = {row[0]: row[1].partition("#")[0] for row in csv.reader(file, delimiter="\t")}
    for row in map(json.loads, (data / "queries.jsonl").read_text("utf-8").splitlines()):
        text = "\n\n".join(parts[homes[row["_id"]]])
        if (answer := row["metadata"]["answer"].lower().strip(" .")) in text.lower():
            yield text, row["text"], answer


def by_overlap(text: str, question: str) -> list[str]:
    asked = set(query_terms(question))
    return sorted(sentences(text), key=lambda sentence: -len(asked.intersection(terms(sentence))))


async def measure(data: Path, folder: Path) -> None:
    totals: Counter[str] = Counter()
    number = 0
    async with open_store(":memory:") as store:
        research = Research(store, folder=folder)
        for number, (text, question, answer) in enumerate(questions(data), 1):
            (folder / "text.txt").write_text(text, "utf-8")
            request = {"id": str(number), "tenant": "t", "mode": "document-search"}
            report = await research.run(request | {"question": question, "documents": ["text.txt"]})
            quotes = [finding.quote for finding in report.findings]
            baseline = by_overlap(text, question)[: len(quotes)]
            evidence = [item.text for item in report.evidence]
            columns = {
                "evidence": evidence,
                "first": quotes[:1],
                "baseline's first": baseline[:1],
                "any": quotes,
                "baseline's any": baseline,
            }
            for column, found in columns.items():
                totals[column] += any(answer in part.lower() for part in found)
            totals["quotes"] += len(quotes)
    cells = " | ".join(f"{total / number:.3f}" for total in totals.values())
    print(f"| {data.name} | {number} | {cells} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print(
        "| Set | Questions | In the evidence | First quote | Baseline | Any quote | Baseline "
        "| Quotes a report |\n" + "|---" * 8 + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in "fairytaleqa", "xquad-zh":
            asyncio.run(measure(data / name, Path(folder)))


if __name__ == "__main__":
    main()
