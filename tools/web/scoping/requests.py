"""A scoper's inputs: options, questions and packs of questions."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

from msgspec import Struct
from msgspec.structs import asdict, force_setattr, replace

from frameweave.frames import InputError, UsageError, WrongTypeError
from frameweave.frames.checks import check_choice, check_count

from ..common.urls import check_domains, check_texts

MAX_QUESTIONS = 500
MAX_CONCURRENCY = 64

Topic = Literal["general", "news", "finance"]

_RANGES = {
    "max_queries": (0, 10),
    "max_results_per_query": (1, 20),
    "max_sources": (1, 100),
    "max_findings": (0, 100),
    "max_chars_per_source": (1, 20_000),
    "fetch_top_k": (0, 20),
    "freshness_days": (1, 36_500),
}
_MAX_TEXTS = 20


class WebOptions(Struct, frozen=True, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    """How to search. An option left as None comes from the pack, or else from the scoper.

    `exclude_domains` accumulates instead, so no call can lift an exclusion that the host has set.
    Raises `UsageError` for a value out of range, and `WrongTypeError` for one of the wrong type.

    Args:
        max_queries: queries for one question; 3 by default.
        max_results_per_query: hits to request for each query; 5 by default.
        max_sources: sources to keep; 10 by default.
        max_findings: findings to keep; 10 by default.
        include_domains: keep only these domains. `example.org` covers `docs.example.org`, and not
            `notexample.org`. The provider is told, and the rule is enforced on its hits and on
            where a page's redirects end.
        exclude_domains: drop these domains, in the same way.
        preferred_domains: sources in these domains come first.
        freshness_days: asks the provider for pages of the last so many days.
        topic: the kind of source to ask the provider for.
        gap_fill: also search for what the record lacks: each field that is None or `""`.
        gap_type: what to search for with `gap_fill`, in place of those fields' names.
        hints: words to add to a query.
        query_templates: queries to send in place of the planned ones. They may name fields of the
            record, and `{{question}}`.
        fetch_pages: read the best sources; by default only in a pack. A page that fails, or has no
            matching passage, leaves its snippet as the finding.
        fetch_top_k: how many pages to read; 3 by default.
        include_snippets: fill in each source's `snippet`.
        max_chars_per_source: the length of a source's snippet, and of its findings together; 512
            by default.
    """

    max_queries: int | None = None
    max_results_per_query: int | None = None
    max_sources: int | None = None
    max_findings: int | None = None
    include_domains: Sequence[str] | None = None
    exclude_domains: Sequence[str] | None = None
    preferred_domains: Sequence[str] | None = None
    freshness_days: int | None = None
    topic: Topic | None = None
    gap_fill: bool | None = None
    gap_type: str | None = None
    hints: Sequence[str] | None = None
    query_templates: Sequence[str] | None = None
    fetch_pages: bool | None = None
    fetch_top_k: int | None = None
    include_snippets: bool | None = None
    max_chars_per_source: int | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is None:
                continue
            if name in _RANGES:
                _check_range(name, value, *_RANGES[name])
            elif name.endswith("_domains"):
                force_setattr(self, name, check_domains(name, value))
            elif name in ("hints", "query_templates"):
                force_setattr(self, name, check_texts(name, value, _MAX_TEXTS))
            elif name == "topic":
                check_choice(name, value, get_args(Topic))
            else:
                check_type(name, value, str if name == "gap_type" else bool)

    def overlay(self, other: "WebOptions | None") -> "WebOptions":
        """A copy with the options that `other` sets, and the exclusions of both.

        Raises `WrongTypeError` unless `other` is a `WebOptions` or None.
        """
        if other is None:
            return self
        check_type("options", other, WebOptions)
        changes = {name: value for name, value in asdict(other).items() if value is not None}
        changes["exclude_domains"] = tuple(
            dict.fromkeys((*(self.exclude_domains or ()), *(other.exclude_domains or ())))
        )
        return replace(self, **changes)


class WebQuestion(Struct, frozen=True):
    """One question of a pack, whose result is stored under `id`.

    `record` is merged over the pack's. If the path `mapped_property` leads to a value in the pack's
    snapshot or in the record, that is the answer. `0`, `False` and `""` are values, and None is
    not. `purpose` is a note for the host, and is not sent.

    Raises `WrongTypeError` for a field of the wrong type, and `UsageError` for too many templates.
    """

    id: str
    question: str
    purpose: str | None = None
    record: Mapping[str, Any] | None = None
    options: WebOptions | None = None
    mapped_property: str | None = None
    query_templates: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.id, str) and isinstance(self.question, str)):
            raise WrongTypeError("a question and its id must be text")
        check_type("record", self.record, Mapping)
        check_type("options", self.options, WebOptions)
        check_type("mapped_property", self.mapped_property, str)
        if self.query_templates is not None:
            templates = check_texts("query_templates", self.query_templates, _MAX_TEXTS)
            force_setattr(self, "query_templates", templates)


class WebPack(Struct, frozen=True):
    """Questions that share their facts, their options and the pages that they read.

    `concurrency` is the limit for each of: questions in flight, searches and page reads.
    `force_web` skips the snapshot and the cache lookup. Questions with the same rendered text,
    facts and options share one outcome, unless `dedupe` is `"off"`. With `"normalized"`, case,
    spacing and final punctuation are ignored. The primary question is by default the first.

    Raises `InputError` for no questions or too many, two different questions with one id, or an
    unknown `primary_question_id`; and `UsageError` or `WrongTypeError` for another bad field.
    """

    questions: Sequence[WebQuestion]
    record: Mapping[str, Any] | None = None
    snapshot: Mapping[str, Any] | None = None
    options: WebOptions | None = None
    force_web: bool = False
    primary_question_id: str | None = None
    concurrency: int = 3
    dedupe: Literal["exact", "normalized", "off"] = "normalized"
    request_id: str | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "questions", tuple(self.questions))
        check_type("record", self.record, Mapping)
        check_type("snapshot", self.snapshot, Mapping)
        check_type("options", self.options, WebOptions)
        check_choice("dedupe", self.dedupe, ("exact", "normalized", "off"))
        _check_range("concurrency", self.concurrency, 1, MAX_CONCURRENCY)
        if not 0 < len(self.questions) <= MAX_QUESTIONS:
            raise InputError(
                f"a pack has 1 to {MAX_QUESTIONS} questions, not {len(self.questions)}"
            )
        seen: dict[str, WebQuestion] = {}
        for question in self.questions:
            if not isinstance(question, WebQuestion):
                raise WrongTypeError(f"questions takes WebQuestions, not {type(question).__name__}")
            plain = replace(question, question=normalized(question.question), purpose=None)
            if seen.setdefault(question.id, plain) != plain:
                raise InputError(f"two different questions have the id {question.id!r}")
        if self.primary_question_id not in (None, *seen):
            raise InputError(f"primary_question_id {self.primary_question_id!r} names no question")


class WebRequest(Struct, frozen=True):
    """A question as hooks see it: rendered, with all its facts, and its options resolved."""

    request_id: str
    question: str
    record: Mapping[str, Any]
    options: WebOptions


def normalized(question: str) -> str:
    """Fold case and spacing, and drop final punctuation. Other marks can matter, as in `C#`."""
    return " ".join(question.casefold().split()).rstrip("?!. \uff1f\u3002")


def check_type(name: str, value: object, kind: type) -> None:
    """Raise `WrongTypeError` unless `value` is None or an instance of `kind`."""
    if value is not None and not isinstance(value, kind):
        raise WrongTypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")


def _check_range(name: str, value: int, least: int, most: int) -> None:
    if check_count(name, value, least=least) > most:
        raise UsageError(f"{name} must be at most {most:,}, not {value:,}")


DEFAULTS = WebOptions(
    max_queries=3,
    max_results_per_query=5,
    max_sources=10,
    max_findings=10,
    fetch_top_k=3,
    max_chars_per_source=512,
)
