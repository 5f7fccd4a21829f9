"""`frameweave ask`: find the passage that answers a question."""

import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, cast

import anyio
from cyclopts import Parameter

from frameweave.combinators import source
from frameweave.frames import Citation, InputError, ToolCall, ToolResult, UsageError
from frameweave.frames.checks import check_seconds
from frameweave.harness.tree_search import (
    Alternative,
    Answer,
    ModelEvaluator,
    ModelNavigator,
    TreeSearch,
)
from frameweave.stores import Embedder, Store, open_store
from frameweave.stores.backends.addresses import scheme_of, shown
from frameweave.stores.embeddings.local import DEFAULT_MODEL
from frameweave.stores.filters import Filter, as_filter
from frameweave.stores.ingest import index_paths
from frameweave.stores.ingest.discovery.walk import check_path
from frameweave.stores.ingest.pipeline.indexing import check_not_empty, checked_choices
from frameweave.stores.ingest.report import passed_over, remembered_options
from frameweave.stores.model.languages import language_code
from frameweave.tools import ToolRouter

from ._indexes import checked_embedder, embed_missing, is_new_index, stored_vector_space
from ._queries import Query, read_queries
from ._terminal import ascii_only, print_json, progress_bar, safe, warn, warn_skipped
from .search import embedder_for

# Counts folders and headings together. It is high so that no real folder exceeds it.
MAX_DEPTH = 256
RUNNERS_UP = 2
SURE = 0.8
"""From this confidence, a word that the documents lack is not worth correcting."""
EXAMPLE = 'frameweave ask docs "what is a frame?"'


async def command(
    path: str,
    question: str | None = None,
    /,
    *extra: Annotated[str, Parameter(show=False)],
    queries: str | None = None,
    json: bool = False,
    scan: bool = False,
    scope: Annotated[str | None, Parameter(name="--filter")] = None,
    model: str | None = None,
    base_url: str | None = None,
    embed: bool = False,
    embed_model: str | None = None,
    embed_base_url: str | None = None,
    timeout: float = 120,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    search_field: Sequence[str] = (),
    exclude_field: Sequence[str] = (),
    code: bool = False,
    db: str | None = None,
    language: str | None = None,
) -> int:
    """Find the passage that answers a question, and say where it stands.

    Args:
        path: A folder, a file, or an index made by `frameweave index`. It is only read.
        question: The question, in plain words.
        queries: A JSON Lines file of `_id` and `text`. Prints one JSON object for each, in
            order, with `query_id`. One that fails gets the status `error` and an `error` object,
            the rest are still answered, and the exit status is 1.
        json: Print `status` (found or no_evidence), `text`, `path`, `citations`, `lead`,
            `confidence` and `alternatives`, and any `statements` or `did_you_mean`.
        scan: Also show the topology that carried the frames. Beside JSON, it goes to stderr.
        scope: Look only at the passages that this filter selects.
        model: A chat model to choose the way, judge the passage and write a short answer:
            openai:ID, anthropic:ID, or an ID at --base-url. Without it, no model is used.
        base_url: The address of the chat model's server, such as http://localhost:11434/v1.
        embed: Search by meaning too. An index that has vectors does so anyway.
        embed_model: What to embed with: a Hugging Face name, a folder, or openai:NAME.
        embed_base_url: The address of the server for an --embed-model of openai:NAME.
        timeout: Seconds allowed for each question.
        include: Read only the files that match this pattern, such as '*.md'. May be repeated.
        exclude: Leave out what matches this pattern, such as 'drafts/'. May be repeated.
        search_field: Search only this column or field, and keep the others for filters. May be
            repeated.
        exclude_field: Keep this column or field out of the index altogether. May be repeated.
        code: Read source files too, split at their definitions.
        db: Keep the index of the folder or file here, so that the next question reads and embeds
            only what has changed.
        language: Stem every document as this language, such as de or german. The default is to
            detect the language of each.
    """
    _check_arguments(path, question, extra)
    asked = _questions(question, queries)
    check_seconds("--timeout", timeout)
    model_options = _model_options(model, base_url)
    vectors = _EmbedOptions(
        embed or bool(embed_model or embed_base_url), embed_model, embed_base_url
    )
    choices = {
        "include": include,
        "exclude": exclude,
        "search_fields": search_field,
        "exclude_fields": exclude_field,
        "code": code,
        "language": None if language is None else language_code(language),
    }
    async with _open_or_index(path, db, as_filter(scope), vectors, choices) as store:
        if scope is not None and not (await store.info()).passages:
            raise InputError("there is nothing to ask: no passage passes --filter")
        search = TreeSearch(
            store, max_depth=MAX_DEPTH, timeout=timeout, alternatives=RUNNERS_UP, **model_options
        )
        # One call at a time keeps the answers in the order of the questions.
        router = ToolRouter([search], max_concurrency=1)
        flow = source(_calls(search.name, asked), name="questions") | router
        failed = False
        async with flow.stream(name="answers") as answers:
            try:
                for query in asked:
                    result = cast(ToolResult, await answers.receive())
                    failed |= result.error is not None
                    if queries is None:
                        await _show(result, store, query.text, json)
                    else:
                        await _show_query_result(query, result, store)
            finally:
                if scan:
                    out = sys.stderr if json or queries else sys.stdout
                    drawing = answers.scan().to_text(ascii_only=ascii_only())
                    print(f"\n{safe(drawing)}", file=out)
    return int(failed)


class _EmbedOptions(NamedTuple):
    wanted: bool
    model: str | None
    base_url: str | None


async def _calls(tool: str, asked: Sequence[Query]) -> AsyncIterator[ToolCall]:
    for query in asked:
        yield ToolCall(tool, {"query": query.text})
    await anyio.sleep_forever()  # The flow stays open, so that --scan shows it running.


def _model_options(model: str | None, base_url: str | None) -> dict[str, Any]:
    if model is None:
        if base_url is not None:
            raise UsageError("--base-url needs --model, the name of a model on that server")
        return {}
    from frameweave.harness.models import load_model

    chat, params = load_model(model, base_url), {"temperature": 0}
    return {
        "navigator": ModelNavigator(chat, params=params),
        "evaluator": ModelEvaluator(chat, params=params),
        "writer": chat,
    }


def _check_arguments(path: str, question: str | None, extra: Sequence[str]) -> None:
    """Catch two common mistakes: an unquoted question, and the question before the path."""
    if extra:
        raise UsageError(f"give one path, and the question in quotes, as in: {EXAMPLE}")
    if question and not scheme_of(path) and not os.path.lexists(path) and os.path.isdir(question):
        raise UsageError(f"{path} does not exist. The path comes first, as in: {EXAMPLE}")


def _questions(question: str | None, queries: str | None) -> Sequence[Query]:
    if queries is not None:
        if question is not None:
            raise UsageError("give a question or --queries, not both")
        return read_queries(queries)
    if question is None or not question.strip():
        raise UsageError(f"give a question, as in: {EXAMPLE}")
    return [Query("", question)]


@asynccontextmanager
async def _open_or_index(
    path: str, db: str | None, scope: Filter | None, vectors: _EmbedOptions, choices: dict[str, Any]
) -> AsyncIterator[Store]:
    """Open `path` if it is an index. Otherwise index it into `db`, or into memory."""
    if scheme_of(path) or _is_index(Path(path)):
        if db is not None:
            raise UsageError(f"{shown(path)} is an index already: --db is for a folder or a file")
        if any(choices.values()):
            raise UsageError(
                "an index is searched whole: choose files, fields and language when you make it"
            )
        embedder = await _embedder_of_index(path, vectors)
        async with open_store(path, embedder=embedder, scope=scope, create=False) as store:
            yield store
        return
    check_path(path)
    is_new = db is None or is_new_index(db)
    if is_new and db is not None:
        # A run that is bound to fail must not leave an empty index behind.
        check_not_empty([path], checked_choices(**choices))
    stored = None if is_new or db is None else await stored_vector_space(db)
    name = vectors.model or (stored.model if stored else DEFAULT_MODEL if vectors.wanted else None)
    embedder = await checked_embedder(name, vectors.base_url, stored) if name else None
    async with open_store(db or ":memory:") as store:
        with progress_bar() as on_progress:
            report = await index_paths(store, path, on_progress=on_progress, **choices)
        if report.remembered:
            warn(remembered_options(report))
        warn_skipped(report)
        if report.other_formats and (report.added or report.changed):
            warn(f"passed over: {passed_over(report)}")
        await _check_has_passages(store, path)
        ours = report.added + report.changed + report.unchanged
        if db and (others := (await store.info()).documents - ours) > 0:
            warn(f"the index holds {others:,} more documents, which are searched too")
        if embedder is not None:
            await embed_missing(store, embedder)
        yield store if scope is None else store.scoped(scope)


async def _embedder_of_index(path: str, vectors: _EmbedOptions) -> Embedder | None:
    async with open_store(path, create=False) as store:
        await _check_has_passages(store, path)
        if vectors.wanted and (await store.info()).model is None:
            raise InputError(
                f"{shown(path)} has no vectors: add them with `frameweave index --embed`"
            )
    mode: Literal["hybrid"] | None = "hybrid" if vectors.wanted else None
    return await embedder_for(path, vectors.model, vectors.base_url, mode)


async def _check_has_passages(store: Store, path: str) -> None:
    if not (await store.info()).passages:
        raise InputError(f"there is nothing to ask: {shown(path)} has no text that could be read")


def _is_index(path: Path) -> bool:
    try:
        # Only a regular file: reading from a pipe would wait.
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(16) == b"SQLite format 3\0"
    except OSError:
        return False  # Indexing it will say why it cannot be read.


async def _show(result: ToolResult, store: Store, question: str, json: bool) -> None:
    if result.error is not None and result.error.code == "invalid_arguments":
        raise InputError(f"the question cannot be used: {result.error.message}")
    answer: Answer = result.unwrap()
    if answer.status == "found" and answer.reason:
        warn(f"no answer was written: {answer.reason}")
    meant = await _meant(answer, store, question)
    if json:
        print_json(_answer_fields(answer, meant))
        return
    from ._answer import show

    show(answer, question)
    if meant:
        sys.stdout.flush()
        warn(f"did you mean: {meant}")


async def _show_query_result(query: Query, result: ToolResult, store: Store) -> None:
    if result.error is None:
        answer: Answer = result.unwrap()
        if answer.status == "found" and answer.reason:
            warn(f"query {query.id}: no answer was written: {answer.reason}")
        meant = await _meant(answer, store, query.text)
        print_json({"query_id": query.id, **_answer_fields(answer, meant)})
    else:
        warn(f"query {query.id}: {result.error.message}")
        print_json({"query_id": query.id, "status": "error", "error": result.error})


async def _meant(answer: Answer, store: Store, question: str) -> str | None:
    return await store.suggest(question) if answer.confidence < SURE else None


def _answer_fields(answer: Answer, meant: str | None) -> dict[str, object]:
    fields = {
        "status": answer.status,
        **_passage_fields(answer),
        "alternatives": [_passage_fields(other) for other in answer.alternatives],
    }
    if answer.statements:
        fields["statements"] = [
            {"text": said.text, "quote": said.quote, "citations": _citations(said.citations)}
            for said in answer.statements
        ]
    if meant:
        fields["did_you_mean"] = meant
    return fields


def _passage_fields(passage: Answer | Alternative) -> dict[str, object]:
    return {
        "text": passage.text,
        "path": passage.path,
        "citations": _citations(passage.citations),
        "lead": passage.lead,
        "confidence": passage.confidence,
    }


def _citations(citations: Sequence[Citation]) -> list[dict[str, object]]:
    return [
        {"source": cited.source, "start_line": cited.start_line, "end_line": cited.end_line}
        | ({} if cited.page is None else {"page": cited.page})
        for cited in citations
    ]
