"""The default planner: fixed rules from a question and its facts to queries."""

import re
from collections.abc import Iterator, Mapping
from itertools import dropwhile
from typing import Any

from frameweave.frames import InputError

from ..common.queries import FILLER, bare, is_identifier, words_of
from .requests import WebRequest
from .results import WebPlan
from .templates import render

# These name an entry of a public catalogue, so they can hold nothing of the host's own.
_CATALOGUED = re.compile(
    r"CVE-\d{4}-\d{4,7}|CWE-\d{1,4}|GHSA(?:-[a-z0-9]{4}){3}|(?:RFC|PEP)[ -]?\d{1,5}"
    r"|arXiv:\d{4}\.\d{4,5}",
    re.IGNORECASE | re.ASCII,
)
_SUBJECT_FIELDS = ("vendor", "product", "name", "title")
_MAX_GAPS = 10

# The first pattern that matches wins. Each intent has the word that it adds to identifiers.
_INTENTS = (
    ("comparison", r"\b(?:vs|versus|compared?|differences?)\b", "comparison"),
    ("how_to", r"^how (?:do|can|should|to)\b", "guide"),
    ("timeline", r"^when\b|\b(?:timeline|history)\b", "timeline"),
    ("security", r"\b(?:cve|cwe|ghsa)-|\b(?:vulnerab|exploit|patch|advisor)", "advisory"),
    ("status", r"\b(?:status|latest|current|newest)\b", "latest"),
    ("definition", r"^(?:what (?:is|are)|who (?:is|was)|define)\b", "overview"),
    ("general", "", ""),
)
_SHAPES = (
    ("date", r"^(?:when|(?:in )?(?:what|which) (?:year|date|day))\b"),
    ("number", r"^how (?:many|much|long|old|far)\b"),
    ("steps", r"^how (?:do|can|should|to)\b"),
    ("yes_no", r"^(?:is|are|was|were|do|does|did|can|has|have|will|should)\b"),
    ("list", r"^(?:list|which|what are)\b"),
    ("text", ""),
)


def plan_queries(request: WebRequest) -> WebPlan:
    """The same request always gives the same plan. The scoper then redacts, fits and caps it.

    A value of the record gets into a query in just three ways: a template names it; it is a
    catalogue number such as a CVE id and the question has none; or `gap_fill` is on and it is the
    record's `vendor`, `product`, `name` or `title`.
    """
    question, options = request.question, request.options
    numbers = [] if _CATALOGUED.search(question) else _catalogue_numbers(request.record)
    asked = " ".join([question, *numbers])
    intent, cue = next((n, c) for n, pattern, c in _INTENTS if re.search(pattern, asked.lower()))
    shape = next(name for name, pattern in _SHAPES if re.search(pattern, question.lower()))
    queries, warnings = _from_templates(request)
    if queries:
        return WebPlan(tuple(queries), intent, "templates", shape, tuple(warnings))
    if options.gap_fill:
        queries += _for_gaps(request, asked)
    strategy = "gap_fill" if queries else "direct"
    queries += _direct(asked, " ".join(options.hints or ()), cue)
    return WebPlan(tuple(queries), intent, strategy, shape, tuple(warnings))


def _from_templates(request: WebRequest) -> tuple[list[str], list[str]]:
    queries, warnings = [], []
    facts = {**request.record, "question": request.question}
    for template in request.options.query_templates or ():
        try:
            query = render(template, facts)
        except InputError as error:
            warnings.append(f"the template {template[:200]!r} was left out: {error}")
            continue
        if query:
            queries.append(" ".join([query, *(request.options.hints or ())]))
    return queries, warnings


def _direct(asked: str, hints: str, cue: str) -> Iterator[str]:
    if hints:
        yield f"{_topic(asked)} {hints}"
    yield asked
    yield _topic(asked)
    if cue and (identifiers := _identifiers(asked)):
        yield " ".join([*(word if word[0] == '"' else f'"{word}"' for word in identifiers), cue])


def _for_gaps(request: WebRequest, asked: str) -> Iterator[str]:
    """One query for each thing that is missing, about the record's subject."""
    record, options = request.record, request.options
    names = [value for field in _SUBJECT_FIELDS if isinstance(value := record.get(field), str)]
    subject = " ".join(dict.fromkeys([*names, *_identifiers(asked)])).strip() or _topic(asked)
    empty = sorted(str(name) for name, value in record.items() if value is None or value == "")
    for gap in [options.gap_type] if options.gap_type else empty[:_MAX_GAPS]:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]+", " ", gap).lower()
        yield " ".join([subject, words, *(options.hints or ())])


def _topic(asked: str) -> str:
    """The question without its opening words. The rest stays whole, for `redact` to match."""
    words = dropwhile(_is_opening, words_of(asked))
    return " ".join(word.rstrip("?") for word in words)


def _is_opening(word: str) -> bool:
    # In capitals it is a name, such as WHO or IT.
    return bare(word).lower() in FILLER and not (len(word) > 1 and word.isupper())


def _identifiers(text: str) -> list[str]:
    joined = re.sub(r"\b((?:RFC|PEP) \d+)\b", r'"\1"', text) if '"' not in text else text
    return list(dict.fromkeys(bare(word) for word in words_of(joined) if is_identifier(word)))


def _catalogue_numbers(record: Mapping[str, Any]) -> list[str]:
    values = (value for value in record.values() if isinstance(value, str))
    return sorted({value for value in values if _CATALOGUED.fullmatch(value)})[:3]
