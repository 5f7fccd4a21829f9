"""`frameweave ask`: find the passage that answers a question."""

import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated

import anyio
from cyclopts import Parameter

from frameweave.combinators import source
from frameweave.frames import Citation, InputError, ToolCall, ToolResult, UsageError
from frameweave.harness.tree_search import Answer, TreeSearch
from frameweave.stores import Store, open_store
from frameweave.stores.filters import as_filter
from frameweave.stores.ingest import index_paths
from frameweave.tools import ToolRouter

from ._queries import Query, read_queries
from ._terminal import print_json, progress_bar, safe, warn, warn_skipped

# Folders and headings together. A person's own files should never be too deep to ask about.
MAX_DEPTH = 256


async def command(
    path: Path,
    question: str | None = None,
    /,
    *,
    queries: Path | None = None,
    json: bool = False,
    scan: bool = False,
    scope: Annotated[str | None, Parameter(name="--filter")] = None,
) -> int:
    """Find the passage that answers a question, and say where it stands.

    Args:
        path: A folder, a file, or an index made by `frameweave index`. It is only read.
        question: The question, in plain words.
        queries: A JSON Lines file of `_id` and `text`. Prints one JSON object for each.
        json: Print the answer as JSON.
        scan: Also show the topology that carried the frames. Beside JSON, it goes to stderr.
        scope: Look only at the passages that this filter selects.
    """
    asked = _questions(question, queries)
    async with _opened(path, scope) as store:
        search = TreeSearch(store, max_depth=MAX_DEPTH)

        async def calls() -> AsyncIterator[ToolCall]:
            for query in asked:
                yield ToolCall(search.name, {"query": query.text})
            await anyio.sleep_forever()  # The flow stays open, so that the scan is of a live one.

        # One call at a time keeps the answers in the order of the questions.
        flow = source(calls(), name="questions") | ToolRouter([search], max_concurrency=1)
        failed = False
        async with flow.stream(name="answers") as answers:
            for query in asked:
                frame = await answers.receive()
                assert isinstance(frame, ToolResult)
                if queries is None:
                    _show(frame, json)
                else:
                    _show_one_of_many(query, frame)
                failed |= frame.error is not None
            if scan:
                out = sys.stderr if json or queries else sys.stdout
                print(f"\n{safe(str(answers.scan()))}", file=out)
    return int(failed)


def _questions(question: str | None, queries: Path | None) -> Sequence[Query]:
    if queries is not None:
        if question is not None:
            raise UsageError("give a question or --queries, not both")
        return read_queries(queries)
    if question is None or not question.strip():
        raise UsageError('give a question, as in: frameweave ask docs "what is a frame?"')
    return [Query("", question)]


@asynccontextmanager
async def _opened(path: Path, scope: str | None) -> AsyncIterator[Store]:
    if _is_index(path):
        async with open_store(path, scope=scope, create=False) as store:
            yield store
        return
    scope_filter = as_filter(scope)
    async with open_store(":memory:") as store:
        with progress_bar() as on_progress:
            warn_skipped(await index_paths(store, path, on_progress=on_progress))
        yield store if scope_filter is None else store.scoped(scope_filter)


def _is_index(path: Path) -> bool:
    try:
        # Only a regular file: reading from a pipe would wait.
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except OSError:
        return False  # Indexing it will say why it cannot be read.


def _show(result: ToolResult, json: bool) -> None:
    if result.error is not None and result.error.code == "invalid_arguments":
        raise InputError(f"the question cannot be used: {result.error.message}")
    answer: Answer = result.unwrap()
    if json:
        print_json(_fields(answer))
    elif answer.status == "found":
        places = ", ".join(map(_place, answer.citations))
        print(safe(f"{answer.text}\n\n{' > '.join(answer.path)}\n{places}"))
    else:
        print(f"No evidence: {answer.reason}.")


def _show_one_of_many(query: Query, result: ToolResult) -> None:
    if result.error is None:
        print_json({"query_id": query.id, **_fields(result.unwrap())})
    else:
        warn(f"query {query.id}: {result.error.message}")
        print_json({"query_id": query.id, "status": "error", "error": result.error})


def _fields(answer: Answer) -> dict[str, object]:
    citations = [
        {"source": cited.source, "start_line": cited.start_line, "end_line": cited.end_line}
        | ({} if cited.page is None else {"page": cited.page})
        for cited in answer.citations
    ]
    return {
        "status": answer.status,
        "text": answer.text,
        "path": answer.path,
        "citations": citations,
    }


def _place(cited: Citation) -> str:
    if cited.page is not None:
        return f"{cited.source}, page {cited.page}"
    if cited.start_line is None:
        return cited.source
    return f"{cited.source}:{cited.start_line}-{cited.end_line}"
