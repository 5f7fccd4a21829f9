"""What a database must do to hold a store. Planning, fusion and text analysis are done above it.

A backend gives each node an integer `key`, unique among branches and passages and never used
again. Passages' keys grow in the order they are written, and ties in a ranking go to the lower
key. `frameweave.testing.store_checks` checks a backend.

No method blocks the event loop, and each stops when it is cancelled.

Any method raises `StoreUnavailableError` if the database cannot be used, and `StoreFormatError` if
it is damaged.
"""

from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from frameweave.frames import TreeNode

from ..model.documents import Fingerprint
from ..model.results import Hit
from ..model.vectors import Space, Vector
from .memory_protocol import MemoryBackend
from .rows import DocumentRows
from .where import Where

T = TypeVar("T")


class State(NamedTuple):
    """`version` changes with every write to documents or vectors, from any process."""

    version: int
    space: Space | None


class Scored(NamedTuple):
    """A passage in a ranking. `document` is any number that its document's passages share."""

    key: int
    document: int
    score: float


class Totals(NamedTuple):
    """Counts over some passages: their documents, their parents, and the terms in their text."""

    passages: int
    documents: int
    sections: int
    length: int


class Posting(NamedTuple):
    """How often a passage has a term. `section` is its parent's key; lengths count terms."""

    key: int
    in_titles: int
    in_body: int
    length: int
    section: int
    section_length: int


class Unembedded(NamedTuple):
    """A passage that needs a vector, and the text to embed for it."""

    key: int
    embedding_text: str


class PassageReader(Protocol):
    """Filters and ranks passages."""

    async def state(self) -> State:
        """Return the store's version and vector space."""

    async def select(self, where: Where, limit: int | None = None) -> list[Scored]:
        """Return the first `limit` passages in `where`, by key, each with the score 0."""

    async def totals(self, where: Where) -> Totals:
        """Count the passages in `where`."""

    async def sample(self, limit: int) -> list[int]:
        """Keys spread over the store, quickly. A poor sample costs time but changes no result."""

    async def rank_text(self, terms: Sequence[str], where: Where, limit: int) -> list[Scored]:
        """Rank the passages that contain any term by BM25. A repeated term counts each time.

        Titles count `rows.TITLE_REPEATS` times. A score is above 0, whatever `where` is.

        A reader that is quick with any `where` may set `plans_text_filters = True`, and is then
        given each filter whole.
        """

    async def rank_vector(self, vector: Vector, where: Where, limit: int) -> list[Scored]:
        """Rank the passages that have a vector by dot product. Scores do not depend on `where`."""

    async def hits(self, keys: Collection[int]) -> dict[int, Hit]:
        """Load these passages, each with the score 0."""

    async def unembedded(self, space: Space, after: int, limit: int) -> list[Unembedded]:
        """The first passages past the key `after` that have no vector in this space.

        `rows.embedding_text` makes the text.
        """

    async def count_embedded(self, space: Space, where: Where) -> int:
        """Count the passages in `where` that have a vector in this space."""


class TreeReader(Protocol):
    """Walks trees. A branch is in `where` if a passage below it is."""

    async def tree_ids(self, where: Where) -> list[str]:
        """Return the ids of the trees that have a passage in `where`, in code point order."""

    async def find_node(self, tree_id: str, node_id: str) -> int | None:
        """Return the node's key, or None if the tree has no such node."""

    async def nodes(self, keys: Collection[int]) -> dict[int, TreeNode]:
        """These nodes, without scores. Only a passage has a citation."""

    async def parents(self, keys: Collection[int]) -> dict[int, int]:
        """The parent of each node that has one."""

    async def children(
        self, key: int, where: Where, *, skip: Collection[int], offset: int, limit: int
    ) -> list[int]:
        """A page of the children in `where` and not in `skip`: by position, title, then id."""

    async def postings(self, term: str, where: Where) -> list[Posting]:
        """Return a posting for each passage in `where` that contains `term`."""


class Snapshot(PassageReader, TreeReader, Protocol):
    """The store at one moment, whatever is written meanwhile. One task uses it at a time."""

    async def fingerprints(
        self, where: Where, *, origin: str | None, after: str, limit: int
    ) -> list[Fingerprint]:
        """The first documents with a passage in `where` whose `doc_id` sorts past `after`."""

    async def fingerprints_of(self, where: Where, doc_ids: Collection[str]) -> list[Fingerprint]:
        """Return the fingerprints of those of these documents that have a passage in `where`."""


@runtime_checkable
class VocabularyReader(Protocol):
    """What a snapshot needs for `Store.suggest`. Without it, nothing is suggested."""

    async def vocabulary(self, prefixes: Collection[str]) -> set[str]:
        """Return the terms that start with any of these. Some may be of deleted passages."""


class Backend(Protocol):
    """An open database. Each write is one transaction."""

    @property
    def memory(self) -> MemoryBackend:
        """The memory records in the same database."""

    def snapshot(self) -> AbstractAsyncContextManager[Snapshot]:
        """Open a consistent read-only view, for the length of an `async with` block."""

    async def put(
        self, documents: Sequence[DocumentRows], space: Space | None, vectors: Sequence[Vector]
    ) -> None:
        """Replace documents by id; no id comes twice. A folder left empty goes.

        With a `space`, there is a vector for each passage, in order. A store without a space
        takes this one, and any other must pass `check_space` inside the transaction.
        """

    async def delete(self, doc_ids: Collection[str]) -> int:
        """Remove these documents, and return how many of them existed."""

    async def put_vectors(self, space: Space, vectors: Mapping[int, Vector]) -> None:
        """Add vectors in any space, by key. Passages that have gone are skipped."""

    async def use_space(self, space: Space) -> None:
        """Search this space from now on, and drop the vectors of every other."""

    async def aclose(self) -> None:
        """Release all connections. Later calls raise `StoreUnavailableError`."""


@runtime_checkable
class ThreadedBackend(Protocol):
    """A backend whose reads run in a thread can save a search the trip there for each of them."""

    async def read_in_thread(self, read: Callable[[Snapshot], Coroutine[Any, Any, T]]) -> T:
        """Run all of `read` in that thread, perhaps more than once. There is no event loop."""


async def read_ancestors(reader: TreeReader, keys: Collection[int]) -> dict[int, int]:
    """Return the parent of each of `keys` and of every node above them, in one query per level."""
    parents: dict[int, int] = {}
    while keys:
        found = await reader.parents(keys)
        parents |= found
        keys = set(found.values()).difference(parents)
    return parents
