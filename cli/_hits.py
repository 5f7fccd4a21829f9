"""Formats search hits for a terminal."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial

from rich.console import Console
from rich.text import Text

from frameweave.stores.ingest.formats import named_place
from frameweave.stores.ingest.structure.selection import leaves
from frameweave.stores.model.results import Hit, SearchResult, headings_in
from frameweave.stores.model.terms import find_matches, query_terms, terms

from ._terminal import one_line, safe

EXCERPT_LENGTH = 300

Find = Callable[[str], list[tuple[int, int]]]


def show(result: SearchResult, query: str, languages: Sequence[str]) -> None:
    """Print each hit's location, headings and an excerpt, with the query's words highlighted."""
    # Rich is given `Text` and never strings, so nothing in a document is read as markup.
    console = Console()
    find = partial(find_matches, query=query, languages=languages)
    if result.plan is not None:
        console.print(Text(safe(str(result.plan)) + "\n"), soft_wrap=True)
    for rank, hit in enumerate(result.hits, 1):
        score = f"  {hit.score:.4g}" if query else ""
        place = Text.assemble(f"{rank}. ", (one_line(_place(hit)), "bold cyan"), (score, "dim"))
        console.print(place, soft_wrap=True)
        for line in (_titles(hit), _excerpt(hit.text, find), _matching_fields(hit, query, find)):
            if line:
                console.print(_highlighted(f"   {one_line(line)}", find), soft_wrap=True)
        console.print()


def _place(hit: Hit) -> str:
    place = hit.source
    if named := named_place(hit.citation, hit.path):
        place = named
    elif hit.start_line is not None:
        place += f":{hit.start_line}" + f"-{hit.end_line}" * (hit.end_line != hit.start_line)
    return place if hit.doc_id == hit.source else f"{place} ({hit.doc_id})"


def _titles(hit: Hit) -> str:
    """The document's title and headings, without the folders already shown in its location."""
    headings = headings_in(hit.path, hit.source)
    # A record with no title is listed in the tree under its id.
    titles = dict.fromkeys((hit.title, *(title for title in headings if title != hit.doc_id)))
    return " > ".join(filter(None, titles))


def _matching_fields(hit: Hit, query: str, find: Find) -> str:
    """The metadata, such as a tag, that has words of the query which the hit does not show."""
    missing = set(query_terms(query)).difference(terms(f"{_titles(hit)}\n{hit.text}"))
    fields = ((name, ", ".join(map(str, values))) for name, values in leaves(hit.metadata))
    found = (f"{name}: {text}" for name, text in fields if missing.intersection(terms(text)))
    return _excerpt("; ".join(found), find) if missing else ""


def _excerpt(text: str, find: Find) -> str:
    """The part of `text` that has the most matches."""
    text = " ".join(text.split())
    starts = [start for start, _ in find(text)]

    def matches_from(index: int) -> int:
        return bisect_left(starts, starts[index] + EXCERPT_LENGTH * 3 // 4) - index

    best = starts[max(range(len(starts)), key=matches_from)] if starts else 0
    start = max(0, min(best - EXCERPT_LENGTH // 6, len(text) - EXCERPT_LENGTH))
    stop = start + EXCERPT_LENGTH
    if start:
        start = text.find(" ", start, best) + 1 or start
    if stop < len(text):
        stop = max(text.rfind(" ", start, stop), stop - 30)
    return "... " * (start > 0) + text[start:stop] + " ..." * (stop < len(text))


def _highlighted(text: str, find: Find) -> Text:
    shown = Text(text)
    for start, stop in find(text):
        shown.stylize("bold yellow", start, stop)
    return shown
