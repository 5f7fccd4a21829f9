"""Search results, and the frames that carry a search."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct, field

from frameweave.frames import Citation, Reply, Request

Mode = Literal["text", "vector", "hybrid"]


class Hit(Struct, frozen=True):
    """A passage that was found. `title` and `metadata` are its document's.

    A higher `score` is better: BM25, cosine or reciprocal rank, by mode, and 0 with no query.
    `path` holds the titles above it in its tree.
    """

    doc_id: str
    node_id: str
    score: float
    text: str
    title: str = ""
    source: str = ""
    start_line: int | None = None
    end_line: int | None = None
    page: int | None = None
    tree_id: str = ""
    path: tuple[str, ...] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)

    @property
    def citation(self) -> Citation:
        """The passage's source, with its lines or page."""
        return Citation(self.source, self.start_line, self.end_line, self.page)


def headings_in(path: Sequence[str], source: str) -> tuple[str, ...]:
    """The titles in a passage's `path` below its file. All of them, if it names no file."""
    parts = source.split("/")
    # A folder may have the name of a file in it, as in `chart.js/chart.js`.
    for _ in range(parts.count(name := parts[-1])):
        if name in path:
            path = path[path.index(name) + 1 :]
    return tuple(path)


class PlanStep(Struct, frozen=True):
    """One step of a search, and how many passages in scope it produced."""

    action: str
    detail: str
    passages: int


class Plan(Struct, frozen=True):
    """How a search was run. It reveals neither the scope nor any passage outside it."""

    mode: str
    terms: tuple[str, ...]
    steps: tuple[PlanStep, ...]

    def __str__(self) -> str:
        lines = [f"mode: {self.mode}", f"terms: {' '.join(self.terms) or '(none)'}"]
        lines += [f"{step.passages:>9,}  {step.action:<7} {step.detail}" for step in self.steps]
        return "\n".join(lines)


class SearchResult(Struct, frozen=True):
    """The hits, best first. `truncated` names each candidate store whose list was cut short."""

    hits: tuple[Hit, ...]
    truncated: tuple[str, ...] = ()
    plan: Plan | None = None


class StoreInfo(Struct, frozen=True):
    """What is in scope. `unembedded` passages have no vector, so only text search finds them."""

    documents: int
    passages: int
    trees: tuple[str, ...]
    model: str | None
    dimensions: int | None
    unembedded: int


class SearchReply(Reply[SearchResult], frozen=True):
    """Answers a `SearchQuery`."""


class SearchQuery(Request[SearchReply], frozen=True):
    """A request to run `Store.search` with these arguments.

    To cross a wire, `filter` must be DSL text or a JSON shape.
    """

    query: str = ""
    filter: Any = None
    limit: int = 10
    mode: Mode | None = None
    per_document: int | None = None
    vector: tuple[float, ...] | None = None
    candidate_stores: tuple[str, ...] | None = None
    candidate_limit: int | None = None
    planner: bool = True
    explain: bool = False

    reply_type = SearchReply
