"""Choosing queries from a request's vocabulary, by a model or by the sources' own words."""

import json
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from frameweave.frames import Message, ModelCall, ModelResult

from ..models.structured import ask_json
from .evidence import index_passages
from .ranking import Ranker
from .request import ResearchRequest
from .texts import SourceText

Send = Callable[[ModelCall], Awaitable[ModelResult]]

ATTEMPTS = 3
PARAMS = {"temperature": 0}

_COUNTS = {"rewrite": (1, 1, "exactly one entry"), "expand": (2, 3, "two or three entries")}
_PROMPT = (
    "You choose search queries. From the vocabulary, take {count} most likely to find the answer "
    'to the question. Copy exactly, and repeat none. Reply with only JSON: {{"queries": ["..."]}}'
)


class QueryPlan(Struct, frozen=True):
    """What the queries stage commits."""

    queries: tuple[str, ...]


def fixed_plan(request: ResearchRequest) -> QueryPlan | None:
    """Return the plan for a mode with one fixed query, or None if queries must be chosen."""
    return None if request.mode in _COUNTS else QueryPlan((request.query or request.question,))


async def plan_by_model(request: ResearchRequest, send: Send) -> QueryPlan:
    """Have a model choose from the vocabulary. Raises `CallError` if it gives no valid choice."""
    least, most, count = _COUNTS[request.mode]

    def check(plan: QueryPlan) -> None:
        for query in plan.queries:
            if query not in request.vocabulary:
                raise ValueError(f"{query[:100]!r} is not in the vocabulary")
        if not least <= len(set(plan.queries)) == len(plan.queries) <= most:
            raise ValueError(f"it must have {count}, with no repeats")

    task = {"question": request.question, "query": request.query, "vocabulary": request.vocabulary}
    messages = [
        Message("system", _PROMPT.format(count=count)),
        Message("user", json.dumps(task, ensure_ascii=False)),
    ]
    entry = {"type": "string", "enum": list(request.vocabulary)}
    queries = {"type": "array", "items": entry, "minItems": least, "maxItems": most}
    schema = {"type": "object", "properties": {"queries": queries}, "required": ["queries"]}
    return await ask_json(
        send, messages, QueryPlan, check=check, attempts=ATTEMPTS, params=PARAMS, schema=schema
    )


def plan_by_words(request: ResearchRequest, sources: Sequence[SourceText]) -> QueryPlan:
    """Choose the entries that share words with the question, or occur in a passage that does.

    The second rule is how "How long are logs kept?" leads to "retention".
    """
    asked, entries = f"{request.question} {request.query}", request.vocabulary
    shared = Ranker(entries, [asked]).scores(asked)
    _, passages = index_passages(sources, (asked, *entries))
    fits = passages.scores(asked)
    holders = [passages.containing_all(entry) for entry in entries]
    bridged = [max((fits[index] for index in held), default=0.0) for held in holders]
    most_shared, most_bridged = max(shared.values(), default=1), max(bridged) or 1
    scores = [shared[i] / most_shared + bridged[i] / most_bridged for i in range(len(entries))]
    order = sorted(range(len(entries)), key=lambda i: (-scores[i], not holders[i]))
    least, most, _ = _COUNTS[request.mode]
    chosen = order[:least] + [index for index in order[least:most] if scores[index]]
    return QueryPlan(tuple(entries[index] for index in chosen))
