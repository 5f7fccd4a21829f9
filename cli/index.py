"""`frameweave index`: read files into an index."""

import asyncio
import gc
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from functools import partial
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import asdict, replace

from frameweave.frames import UsageError
from frameweave.stores import Store, open_store
from frameweave.stores.embeddings.local import DEFAULT_MODEL
from frameweave.stores.ingest import IndexReport, index_paths
from frameweave.stores.ingest.discovery.globs import Globs
from frameweave.stores.ingest.pipeline.indexing import (
    NothingToIndexError,
    check_not_empty,
    checked_choices,
    run_choices,
)
from frameweave.stores.ingest.report import passed_over, remembered_options

from ._indexes import checked_embedder, embed_missing, is_new_index, stored_vector_space
from ._terminal import print_json, progress_bar, safe, warn, warn_skipped


def command(
    *paths: Annotated[str, Parameter(name="PATH", required=True)],
    db: str,
    embed: bool = False,
    embed_model: str | None = None,
    embed_base_url: str | None = None,
    reembed: bool = False,
    json: bool = False,
    encoding: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    search_field: Sequence[str] = (),
    exclude_field: Sequence[str] = (),
    code: bool = False,
    watch: bool = False,
    language: str | None = None,
    reset: bool = False,
) -> None:
    """Read files into an index. Run it again to take in what has changed or been deleted.

    Args:
        paths: Folders, or files of Markdown, reStructuredText, HTML, text, PDF, JSON or CSV,
            office files and notebooks.
        db: The index. It is made if it is not there.
        embed: Store vectors too, to search by meaning. An index that has them keeps them current.
        embed_model: A Hugging Face name, a folder, or openai:NAME. The default is
            the index's own, or Xenova/all-MiniLM-L6-v2.
        embed_base_url: The address of the OpenAI-compatible server for openai:NAME.
        reembed: Replace the index's vectors with those of --embed-model, or of the default model.
        json: Print the report as JSON.
        encoding: For files that are not Unicode, such as cp1250. The default is to guess.
        include: Read only the files that match this pattern, such as '*.md'. May be repeated.
        exclude: Leave out what matches this pattern, such as 'drafts/'. May be repeated.
        search_field: Search only this column or field, and keep the others for filters. May be
            repeated.
        exclude_field: Keep this column or field out of the index altogether. May be repeated.
        code: Read source files too, split at their definitions.
        watch: Keep running, and index again whenever a file changes. Needs the `watch` extra.
        language: Stem every document as this language, such as de or german. The default is to
            detect the language of each.
        reset: Forget the files, fields, encoding and language that earlier runs chose for these
            paths. Without it, those choices still hold.
    """
    if not paths:
        raise UsageError("name a file or folder, as in: frameweave index docs --db docs.db")
    given = checked_choices(include, exclude, search_field, exclude_field, code, encoding, language)
    asked = run_choices(paths, given, reset)
    if watch:
        from frameweave.stores.ingest.discovery.watching import changes

    # A run that is bound to fail must not leave an empty index behind.
    is_new = is_new_index(db)
    if is_new and not watch:
        check_not_empty(paths, given)

    async def update(store: Store) -> IndexReport:
        with progress_bar() as on_progress:
            return await index_paths(
                store, paths, on_progress=on_progress, reset=reset, **asdict(given)
            )

    async def load_globs(store: Store) -> Globs:
        return Globs(await asked.load(store))

    async def run() -> None:
        stored = None if is_new or reembed else await stored_vector_space(db)
        default = DEFAULT_MODEL if embed or reembed or embed_base_url else None
        name = embed_model or (stored.model if stored else default)
        embedder = await checked_embedder(name, embed_base_url, stored) if name else None
        async with open_store(db) as store:
            if embedder is not None:
                await embed_missing(store, embedder)
            if watch:
                bursts = changes(paths, partial(load_globs, store))
                await _follow(bursts, partial(update, store), json)
            else:
                _show(await update(store), json)

    # A batch is many short-lived lists with no cycles, which the collector would scan repeatedly.
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        asyncio.run(run())
    finally:
        gc.set_threshold(*usual)


async def _follow(
    changes: AsyncGenerator[None, None], update: Callable[[], Awaitable[IndexReport]], json: bool
) -> None:
    """Update the index after each change, and report the runs that have something new to say."""
    last = None
    async with aclosing(changes):
        async for _ in changes:
            try:
                report = await update()
            except NothingToIndexError as error:
                if last != (report := IndexReport()):
                    warn(f"{error}; waiting for files")
            wrote = report.added or report.changed or report.removed
            if last is None or wrote or report.reasons != last.reasons:
                _show(report, json, last)
            last = report


def _show(report: IndexReport, json: bool, last: IndexReport | None = None) -> None:
    if report.remembered and last is None:
        warn(remembered_options(report))
    warn_skipped(report if last is None else _without_repeats(report, last))
    if json:
        print_json(report)
    else:
        print(safe(_summary(report)))
    sys.stdout.flush()


def _without_repeats(report: IndexReport, last: IndexReport) -> IndexReport:
    """`report` with only the notes that the last run did not have."""
    shown = {*last.reasons, *last.warnings}
    reasons = tuple(note for note in report.reasons if note not in shown)
    warnings = tuple(note for note in report.warnings if note not in shown)
    return replace(
        report, reasons=reasons, skipped=len(reasons), warnings=warnings, warned=len(warnings)
    )


def _summary(report: IndexReport) -> str:
    summary = (
        f"{report.added:,} added, {report.changed:,} changed, {report.removed:,} removed, "
        f"{report.unchanged:,} unchanged, {report.skipped:,} skipped"
    )
    ignored = passed_over(report)
    return f"{summary} (passed over: {ignored})" if ignored else summary
