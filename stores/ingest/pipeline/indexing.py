"""Brings an index up to date with files."""

import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence

from anyio import CancelScope
from anyio.to_thread import run_sync

from frameweave.combinators import buffer, map_async, source
from frameweave.frames import Frame, InputError, UsageError
from frameweave.frames.checks import check_plain_function

from ...backends.rows import DocumentRows
from ...core.store import Store, make_rows, put_rows
from ...model.documents import Document, Fingerprint
from ...model.languages import language_code
from ..decoding import check_encoding
from ..discovery.catalog import Catalog
from ..discovery.choices import Choices, ChoicesByPath
from ..discovery.globs import Globs, check_patterns
from ..discovery.walk import FileFinder, check_path
from ..formats import LANGUAGES, RECORD_FORMATS, SUPPORTED, format_of
from ..report import IndexProgress, IndexReport, ReportBuilder, passed_over, remembered_options
from .batches import BatchReader
from .ids import RecordIds, record_line
from .options import OptionsByFile
from .remembering import RunChoices

BATCH_PASSAGES = 1000
EMBEDDED_BATCH_PASSAGES = 128
"""Embedding is far slower, so smaller batches show progress and lose less when stopped."""

PathName = str | os.PathLike[str]
Names = str | Iterable[str]


class NothingToIndexError(InputError):
    """The paths hold no file to read, and the index has none from them."""


async def index_paths(
    store: Store,
    paths: PathName | Iterable[PathName],
    *,
    on_progress: Callable[[IndexProgress], object] | None = None,
    encoding: str | None = None,
    include: Names = (),
    exclude: Names = (),
    search_fields: Names = (),
    exclude_fields: Names = (),
    code: bool = False,
    language: str | None = None,
    reset: bool = False,
) -> IndexReport:
    """Bring `store` up to date with these files and folders, which are only read.

    New and changed documents are written, each atomically, and those that are gone from under
    `paths` are removed. Nothing else in the store is touched, so an interrupted call can be
    repeated. A file or record that cannot be read is named in the report, and the rest is kept.

    The store remembers the options from `encoding` to `language` for these paths and all under
    them. In a later call, exclusions add to the remembered ones, and other options replace theirs.
    They are kept in the store's memory, under the tenant `frameweave.index`.

    A field's name matches in any case and at any depth: `email`, or `customer.email`. A name that
    matches nothing gets a warning.

    Args:
        on_progress: called with an `IndexProgress` after each batch.
        encoding: for files that are not Unicode. Without it, the report names each guess.
        include: read only the files that match one of these patterns, written as in .gitignore.
            A hidden or installed folder that a pattern spells out is read too.
        exclude: leave out the files and folders that match one of these.
        search_fields: of records and front matter, search only these. The rest are metadata.
        exclude_fields: store nothing of these fields, not even as metadata.
        code: read source files too. So does naming one, or a pattern such as `*.py` in `include`.
        language: of every document, such as `"de"`. The default is to detect that of each.
        reset: first forget the options that were remembered for these paths.

    Raises:
        InputError: a path is missing or unreadable, or no file under them has a supported format.
        UsageError: `paths` is empty, `on_progress` is not a plain function, `encoding` or
            `language` is unknown, or a pattern is invalid.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not paths:
        raise UsageError("give at least one file or folder to index")
    if on_progress is not None:
        check_plain_function("on_progress", on_progress, "it is called between batches")
    given = checked_choices(
        include, exclude, search_fields, exclude_fields, code, encoding, language
    )
    asked = await run_sync(run_choices, paths, given, reset)
    known = {old.origin: old async for old in store.fingerprints() if old.origin}
    catalog, choices, tally = await _find_files(store, paths, known, asked)
    if not catalog.files and not any(map(catalog.replaces, known)):
        raise _nothing_to_index(paths, tally.report())
    # Saved before any document, so that the run after a crash keeps the same things out.
    await asked.save(store)
    options = OptionsByFile(choices)
    reader = await run_sync(BatchReader, catalog, tally, options)
    ids = await run_sync(RecordIds, catalog, tally)
    run = _IndexUpdate(store, catalog, reader, ids, tally)
    try:
        # The Python work overlaps with the database's, and the buffer limits how far ahead it gets.
        flow = source(run.read) | buffer(1, name="parsed") | map_async(run.write)
        async with flow.stream(name="progress") as written:
            async for batch in written:
                if on_progress and isinstance(batch, _RowsToWrite):
                    on_progress(batch.progress)
        await run.write_waiting()
        await run.remove_deleted()
    finally:
        with CancelScope(shield=True):
            await run_sync(reader.close)
            await run_sync(ids.close)
    # A file is parsed whenever the choice of fields changes, so a wrong name shows in that run.
    for name in (*given.search_fields, *given.exclude_fields):
        if reader.parsed_all and not options.has_matched(name):
            tally.warnings.add("", f"no file has a field named {name!r}")
    return tally.report()


def checked_choices(
    include: Names = (),
    exclude: Names = (),
    search_fields: Names = (),
    exclude_fields: Names = (),
    code: bool = False,
    encoding: str | None = None,
    language: str | None = None,
) -> Choices:
    """These options of `index_paths` as one value. Raises `UsageError` as it does."""
    choices = Choices(
        include=_listed(include),
        exclude=_listed(exclude),
        search_fields=_listed(search_fields),
        exclude_fields=_listed(exclude_fields),
        code=bool(code),
        encoding=encoding,
        language=None if language is None else language_code(language),
    )
    check_patterns(choices.include + choices.exclude)
    if encoding is not None:
        check_encoding(encoding)
    return choices


def run_choices(paths: Sequence[PathName], given: Choices, reset: bool = False) -> RunChoices:
    """`given`, made for `paths`. It blocks, and raises `InputError` if one cannot be read."""
    return RunChoices([check_path(path) for path in paths], given, reset=reset)


def check_not_empty(paths: Sequence[PathName], given: Choices) -> None:
    """Raise `InputError` if there is nothing to index, before a new store is created. It blocks."""
    tally = ReportBuilder()
    finder = FileFinder(tally, Globs(run_choices(paths, given).on_top_of({})))
    if not any(next(finder.files(path)[1], None) for path in paths):
        raise _nothing_to_index(paths, tally.report())


async def _find_files(
    store: Store, paths: Sequence[PathName], known: Mapping[str, Fingerprint], asked: RunChoices
) -> tuple[Catalog, ChoicesByPath, ReportBuilder]:
    """The run's files, the choices that hold for them, and a report of what was passed over."""
    choices, tally = await asked.load(store), ReportBuilder()
    catalog = await run_sync(Catalog, paths, known, tally, Globs(choices))
    asked.moved = catalog.moved
    # Only a walk shows that a folder has moved, and its choices may leave some of its files out.
    if catalog.moved and (moved := await asked.load(store)).by_path != choices.by_path:
        choices, tally = moved, ReportBuilder()
        catalog = await run_sync(Catalog, paths, known, tally, Globs(choices))
    tally.remembered = choices.beyond(asked.given, asked.paths)
    return catalog, choices, tally


def _listed(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _nothing_to_index(paths: Sequence[PathName], report: IndexReport) -> NothingToIndexError:
    if report.skipped:
        why = "; ".join(map(str, report.reasons[:3]))
    elif report.other_formats:
        why = f"only {SUPPORTED} files are read (passed over: {passed_over(report)})"
        if not LANGUAGES.keys().isdisjoint(report.other_formats):
            why += "; --code reads source files"
    elif report.ignored:
        why = f"everything was passed over ({passed_over(report)})"
    else:
        why = "it is empty" if len(paths) == 1 else "they are empty"
    if report.remembered:
        why += f"; {remembered_options(report)}"
    return NothingToIndexError(f"nothing to index in {', '.join(map(str, paths))}: {why}")


class _RowsToWrite(Frame, frozen=True):
    rows: Sequence[DocumentRows]
    progress: IndexProgress


class _IndexUpdate:
    """The steps of one `index_paths` call: read, write, then remove what was deleted."""

    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        reader: BatchReader,
        ids: RecordIds,
        tally: ReportBuilder,
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._reader = reader
        self._ids = ids
        self._tally = tally

    async def read(self) -> AsyncIterator[_RowsToWrite]:
        size = EMBEDDED_BATCH_PASSAGES if self._store.embedder else BATCH_PASSAGES
        while batch := await run_sync(self._reader.next_batch, size):
            yield _RowsToWrite(await self._fresh(batch.documents, all_read=False), batch.progress)

    async def write(self, batch: _RowsToWrite) -> _RowsToWrite:
        await put_rows(self._store, batch.rows)
        return _RowsToWrite((), batch.progress)

    async def write_waiting(self) -> None:
        """Write the records whose ids could not be settled until every file had been read."""
        while documents := await run_sync(self._ids.take_waiting, EMBEDDED_BATCH_PASSAGES):
            await put_rows(self._store, await self._fresh(documents, all_read=True))

    async def _fresh(self, documents: Sequence[Document], *, all_read: bool) -> list[DocumentRows]:
        """The rows of those documents that are new or changed."""
        given = {new.doc_id for new in documents}
        stored = await self._store.fingerprints_of(given)
        documents = await run_sync(self._ids.assign, documents, stored, all_read)
        if renamed := {new.doc_id for new in documents} - given:
            stored |= await self._store.fingerprints_of(renamed)
        fresh = (new for new in documents if self._must_write(new, stored.get(new.doc_id)))
        return await make_rows(fresh, checked=True)

    async def remove_deleted(self) -> None:
        """Remove stored documents that came from these paths and were not seen in this run."""
        ours = set(filter(self._catalog.replaces, self._catalog.known))
        if not ours:
            return
        doc_ids: list[str] = []
        async for old in self._store.fingerprints():
            if old.origin in ours:
                doc_ids.append(old.doc_id)
            if len(doc_ids) == BATCH_PASSAGES:
                await self._remove_unseen(doc_ids)
                doc_ids = []
        await self._remove_unseen(doc_ids)

    async def _remove_unseen(self, doc_ids: list[str]) -> None:
        unseen = await run_sync(self._ids.unseen, doc_ids)
        if gone := [doc_id for doc_id in unseen if doc_id not in self._reader.present]:
            self._tally.documents["removed"] += await self._store.delete(gone)

    def _must_write(self, new: Document, old: Fingerprint | None) -> bool:
        """Count a document in the report, and return whether it has to be written."""
        if old is None:
            self._tally.documents["added"] += 1
        elif old == Fingerprint(new.doc_id, new.origin, new.source, new.fingerprint):
            self._tally.documents["unchanged"] += 1
            return False
        elif old.origin == new.origin or self._catalog.replaces(old.origin):
            self._tally.documents["changed"] += 1
        else:
            line = record_line(new) if format_of(new.source) in RECORD_FORMATS else None
            reason = f"the id {new.doc_id!r} is taken by {old.origin or 'a document put by code'}"
            self._tally.skipped.add(new.source, reason, line)
            return False
        return True
