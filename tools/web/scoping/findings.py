"""Ranks search hits into sources, and extracts findings from the sources."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from frameweave.frames import ErrorInfo, InputError
from frameweave.stores.model.terms import MAX_QUERY_LENGTH, query_terms, terms

from ..common.queries import tidy
from ..common.urls import host_of, in_domains, normalize_url
from ..pages.reader import Page
from ..providers import WebHits
from .requests import WebOptions
from .results import WebFinding, WebSource

MAX_TITLE_LENGTH = 300

# The usual constant of reciprocal rank fusion. It lets agreement between queries outweigh rank.
_RRF_K = 60
_PASSAGES_PER_PAGE = 2
_SENTENCE_END = re.compile(r"[.!?][\"')\u201d]?\s|[\u3002\uff01\uff1f]")


def url_allowed(options: WebOptions, url: str) -> bool:
    """Whether the domain rules allow `url`. Exclusion wins. Raises `InputError` for a bad URL."""
    host, wanted = host_of(url), options.include_domains
    if in_domains(host, options.exclude_domains or ()):
        return False
    return not wanted or in_domains(host, wanted)


def rank_sources(replies: Iterable[WebHits], options: WebOptions) -> tuple[list[WebSource], bool]:
    """One source for each allowed page, best first, and whether a domain rule removed any."""
    sources: dict[str, WebSource] = {}
    scores: dict[str, float] = {}
    removed = False
    for reply in replies:
        counted = set()
        for rank, hit in enumerate(reply.hits[: options.max_results_per_query]):
            try:
                url = normalize_url(hit.url)
            except InputError:
                continue
            if not url_allowed(options, url):
                removed = True
                continue
            if url not in counted:
                counted.add(url)
                scores[url] = scores.get(url, 0) + 1 / (_RRF_K + rank)
            if url not in sources or (hit.snippet and not sources[url].snippet):
                title = clip(tidy(hit.title), MAX_TITLE_LENGTH)
                snippet = clip(tidy(hit.snippet), options.max_chars_per_source)
                sources[url] = WebSource(
                    _source_id(url), url, host_of(url), title, hit.published_at, snippet or None
                )

    def order(source: WebSource) -> tuple[bool, float]:
        return not in_domains(source.domain, options.preferred_domains or ()), -scores[source.url]

    return sorted(sources.values(), key=order), removed


def merge_redirected(
    sources: Iterable[WebSource], pages: Mapping[str, Page | ErrorInfo]
) -> tuple[list[WebSource], dict[str, Page | ErrorInfo]]:
    """Make one source of those that end at one page, with that page's URL and the best rank.

    `pages` holds what was read for each source's URL, and is returned with the new URLs added.
    """
    groups: dict[str, list[WebSource]] = {}
    outcomes = dict(pages)
    for source in sources:
        url = source.url
        if isinstance(page := pages.get(url), Page):
            url = normalize_url(page.url)
            outcomes[url] = page
        groups.setdefault(url, []).append(source)
    merged = [
        replace(best, id=_source_id(url), url=url, domain=host_of(url)) if others else best
        for url, (best, *others) in groups.items()
    ]
    return merged, outcomes


def map_sources(
    sources: Iterable[WebSource],
    pages: Mapping[str, Page | ErrorInfo],
    query: str,
    options: WebOptions,
) -> tuple[tuple[WebSource, ...], tuple[WebFinding, ...]]:
    """Return the sources with their fetch outcomes, and the findings for `query`.

    Every source's best finding comes before any second best. Equal findings are merged.
    """
    shown = []
    candidates: list[tuple[int, WebFinding]] = []
    for source in sources:
        page, passages = pages.get(source.url), []
        if isinstance(page, Page):
            passages = best_passages(page.text, query, options.max_chars_per_source or 1)
            title = source.title or clip(page.title, MAX_TITLE_LENGTH)
            source = replace(source, title=title, fetched=True)
        elif page is not None:
            source = replace(source, fetch_error=page)
        found = [WebFinding(text, (source.id,), "page") for text in passages]
        if not found and source.snippet:
            found = [WebFinding(source.snippet, (source.id,), "snippet")]
        candidates += enumerate(found)
        shown.append(source if options.include_snippets else replace(source, snippet=None))
    merged: dict[tuple[str, str], WebFinding] = {}
    for _, finding in sorted(candidates, key=lambda candidate: candidate[0]):
        key = finding.text, finding.origin
        earlier = merged[key].source_ids if key in merged else ()
        merged[key] = replace(finding, source_ids=earlier + finding.source_ids)
    return tuple(shown), tuple(merged.values())[: options.max_findings]


def best_passages(text: str, query: str, size: int) -> list[str]:
    """Exact excerpts with the rarest words of `query`, at most `size` characters in total."""
    query_words = set(query_terms(query[:MAX_QUERY_LENGTH]))
    passages = {passage: terms(passage) for passage in _passages(text, size)}
    matched = {passage: query_words.intersection(words) for passage, words in passages.items()}
    passage_counts = Counter(term for found in matched.values() for term in found)

    def score(passage: str) -> float:
        weight = math.fsum(
            math.log(1 + len(passages) / passage_counts[term]) for term in matched[passage]
        )
        # A heading repeats the question's words and says nothing, so short lines count for less.
        return weight * min(1, len(passages[passage]) / 8)

    ranked = sorted((passage for passage in passages if matched[passage]), key=score, reverse=True)
    chosen: list[str] = []
    for passage in ranked[:_PASSAGES_PER_PAGE]:
        if sum(map(len, chosen)) + len(passage) <= size and score(passage) >= score(ranked[0]) / 2:
            chosen.append(passage)
    return chosen


def clip(text: str, size: int | None) -> str:
    """Shorten `text` to `size` characters, at a sentence or word boundary if there is one."""
    return text if size is None else text[: _cut_position(text, 0, size)].rstrip()


def _passages(text: str, size: int) -> Iterator[str]:
    # A line that starts in lower case continues the previous one, as in a PDF or wrapped text.
    for paragraph in re.split(r"\n(?![a-z])", text):
        start = 0
        while start < len(paragraph):
            end = _cut_position(paragraph, start, size)
            yield paragraph[start:end].strip()
            start = end


def _cut_position(text: str, start: int, size: int) -> int:
    """Where to end at most `size` characters: after a sentence, or else after a word."""
    end = start + size
    if end >= len(text):
        return len(text)
    sentences = [match.end() for match in _SENTENCE_END.finditer(text, start + size // 3, end)]
    space = text.rfind(" ", start + 1, end + 1)
    return sentences[-1] if sentences else space if space > 0 else end


def _source_id(url: str) -> str:
    return "s" + hashlib.sha256(url.encode()).hexdigest()[:12]
