"""The default planner: fixed rules from a question and its facts to queries."""

import re
from collections.abc import Iterator, Mapping
from itertools import dropwhile
from typing import Any

from frameweave.frames import InputError

from ..common.queries import STOP_WORDS, is_identifier, strip_punctuation, words_of
from .requests import WebRequest
from .results import WebPlan
from .templates import render

# These name an entry of a public catalogue, so sending them reveals no private data.
_PUBLIC_ID = re.compile(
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
    """Plan queries by fixed rules, so the same request always gives the same plan.

    | `strategy` | When | Queries |
    |---|---|---|
    | `templates` | One of `query_templates` can be filled in | Only those, each with the hints |
    | `gap_fill` | `gap_fill` is on, and there is a gap | The subject with each gap, then as below |
    | `direct` | Otherwise | The topic with any hints, the question, its topic, its identifiers |

    The topic is the question without its opening words. Identifiers are quoted, and get a word for
    the intent. A template that cannot be rendered is skipped with a warning.

    English word patterns choose the `intent` (`comparison`, `how_to`, `timeline`, `security`,
    `status`, `definition`, `general`) and the expected answer's `shape` (`date`, `number`, `steps`,
    `yes_no`, `list`, `text`).

    The scoper then redacts the queries and fits them to the provider's limits. Filler words go
    first, then words from the end. Identifiers, such as `2.17.1`, `os.path` and quoted phrases, go
    last and are never cut.

    A value of the record gets into a query in just three ways: a template names it; it is a
    catalogue number such as a CVE id and the question has none; or `gap_fill` is on and it is the
    record's `vendor`, `product`, `name` or `title`.
    """
    question, options = request.question, request.options
    ids = [] if _PUBLIC_ID.search(question) else _public_ids(request.record)
    text = " ".join([question, *ids])
    intent, cue = next((n, c) for n, pattern, c in _INTENTS if re.search(pattern, text.lower()))
    shape = next(name for name, pattern in _SHAPES if re.search(pattern, question.lower()))
    queries, warnings = _from_templates(request)
    if queries:
        return WebPlan(tuple(queries), intent, "templates", shape, tuple(warnings))
    if options.gap_fill:
        queries += _gap_queries(request, text)
    strategy = "gap_fill" if queries else "direct"
    queries += _direct_queries(text, " ".join(options.hints or ()), cue)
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


def _direct_queries(text: str, hints: str, cue: str) -> Iterator[str]:
    if hints:
        yield f"{_topic(text)} {hints}"
    yield text
    yield _topic(text)
    if cue and (identifiers := _identifiers(text)):
        yield " ".join([*(word if word[0] == '"' else f'"{word}"' for word in identifiers), cue])


def _gap_queries(request: WebRequest, text: str) -> Iterator[str]:
    """One query for each thing that is missing, about the record's subject."""
    record, options = request.record, request.options
    names = [value for field in _SUBJECT_FIELDS if isinstance(value := record.get(field), str)]
    subject = " ".join(dict.fromkeys([*names, *_identifiers(text)])).strip() or _topic(text)
    empty = sorted(str(name) for name, value in record.items() if value is None or value == "")
    for gap in [options.gap_type] if options.gap_type else empty[:_MAX_GAPS]:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]+", " ", gap).lower()
        yield " ".join([subject, words, *(options.hints or ())])


def _topic(text: str) -> str:
    """The question without leading stop words. The rest stays whole, for `redact` to match."""
    words = dropwhile(_is_stop_word, words_of(text))
    return " ".join(word.rstrip("?") for word in words)


def _is_stop_word(word: str) -> bool:
    # In capitals it is a name, such as WHO or IT.
    return strip_punctuation(word).lower() in STOP_WORDS and not (len(word) > 1 and word.isupper())


def _identifiers(text: str) -> list[str]:
    joined = re.sub(r"\b((?:RFC|PEP) \d+)\b", r'"\1"', text) if '"' not in text else text
    return list(dict.fromkeys(map(strip_punctuation, filter(is_identifier, words_of(joined)))))


def _public_ids(record: Mapping[str, Any]) -> list[str]:
    values = (value for value in record.values() if isinstance(value, str))
    return sorted({value for value in values if _PUBLIC_ID.fullmatch(value)})[:3]
