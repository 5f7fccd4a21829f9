"""Summary trees: documents in which every section has a summary of its contents."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from itertools import groupby
from typing import TypeAlias, TypeVar

from msgspec.structs import replace

from frameweave.combinators.runtime.callbacks import maybe_await
from frameweave.frames import WrongTypeError
from frameweave.frames.checks import check_callable, check_count
from frameweave.frames.errors import unwrap_first

from ..backends.rows import check_document
from ..model.documents import Document, Passage, Section

Summarize: TypeAlias = Callable[[list[str]], str | Awaitable[str]]
Branch = TypeVar("Branch", Document, Section)


async def build_tree(
    document: Document,
    summarize: Summarize,
    *,
    fanout: int | None = None,
    max_concurrency: int = 8,
) -> Document:
    """A copy of `document` with a summary on it and on each section, made from the bottom up.

    Summaries are shown to whoever chooses a child in a walk. They are not searched.

    Summaries that are there already are kept. If `summarize` raises, the calls still running are
    cancelled and its exception is raised.

    Raises `InputError` if the document could not be stored, `UsageError` or `WrongTypeError` for an
    invalid option, and `WrongTypeError` if `summarize` does not return text.

    Args:
        summarize: gets the texts and summaries of a node's children, in order. A plain function
            is run in a thread.
        fanout: a longer sequence of passages is grouped into untitled sections of this size,
            and so on upwards, which makes a tree of flat text.
        max_concurrency: how many calls of `summarize` may run at once.
    """
    check_document(document)
    check_callable("summarize", summarize)
    check_count("max_concurrency", max_concurrency)
    if fanout is not None:
        document = _grouped(document, check_count("fanout", fanout, least=2))
    slots = asyncio.Semaphore(max_concurrency)

    async def build(node: Branch) -> Branch:
        async with asyncio.TaskGroup() as group:
            pending = [
                group.create_task(build(child)) if isinstance(child, Section) else child
                for child in node.children
            ]
        children = tuple(each if isinstance(each, Passage) else each.result() for each in pending)
        texts = [each.text if isinstance(each, Passage) else each.summary for each in children]
        summary = node.summary
        if not summary and any(texts):
            async with slots:
                summary = await _call(summarize, [text for text in texts if text])
        return replace(node, children=children, summary=summary)

    try:
        return await build(document)
    except ExceptionGroup as group:
        error = unwrap_first(group)
    raise error


async def _call(summarize: Summarize, texts: list[str]) -> str:
    direct = inspect.iscoroutinefunction(summarize)
    summary: object = summarize(texts) if direct else await asyncio.to_thread(summarize, texts)
    if not isinstance(summary := await maybe_await(summary), str):
        raise WrongTypeError(f"summarize must return text, not {type(summary).__name__}")
    return summary


def _grouped(node: Branch, fanout: int) -> Branch:
    children: list[Section | Passage] = []
    for kind, same in groupby(node.children, type):
        run: Sequence[Section | Passage] = [
            _grouped(child, fanout) if isinstance(child, Section) else child for child in same
        ]
        while kind is Passage and len(run) > fanout:
            run = [Section("", tuple(run[at : at + fanout])) for at in range(0, len(run), fanout)]
        children += run
    return replace(node, children=tuple(children))
