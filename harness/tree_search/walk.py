"""Where a search stands in the tree, and what it has not tried yet."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from frameweave.frames import TreeNode, TreePage

from .values import Answer, Candidate, Fork, titles

MAX_QUERY = 4_000
LEAF_KINDS = ("passage", "paragraph")


@dataclass(eq=False)
class Branch:
    """A node that the search has seen. `open` holds the children it has not given up on."""

    node: TreeNode
    open: list["Branch"] = field(default_factory=list)
    listed: bool = False
    cursor: str | None = None
    unlisted_score: float = 0.0

    @property
    def score(self) -> float:
        """The best that an untried passage below can score."""
        if not self.listed:
            return self.node.score or 0.0
        return max([self.unlisted_score, *(child.score for child in self.open)])

    @property
    def needs_listing(self) -> bool:
        """Whether a page that has not been fetched may hold the best child that is left."""
        if self.cursor is None:
            return not self.listed
        return all(child.score < self.unlisted_score for child in self.open)

    def add(self, page: TreePage) -> None:
        self.open += map(Branch, page.nodes)
        self.listed = True
        self.cursor = page.cursor if page.nodes else None
        self.unlisted_score = (page.nodes[-1].score or 0.0) if self.cursor else 0.0


@dataclass
class Walk:
    """The blackboard of one search. `trail` runs from the root to where it stands."""

    query: Annotated[str, Meta(max_length=MAX_QUERY, description="The question, in plain words.")]
    trail: list[Branch] = field(default_factory=lambda: [Branch(TreeNode("", "root"))])
    ranking: TreePage | None = None
    rejected: int = 0
    too_deep: bool = False
    answer: Answer | None = None

    @property
    def here(self) -> Branch:
        return self.trail[-1]

    @property
    def path(self) -> tuple[TreeNode, ...]:
        return tuple(branch.node for branch in self.trail[1:])

    def at_leaf(self) -> bool:
        return self.here.node.kind in LEAF_KINDS

    def fork(self, limit: int) -> Fork:
        self.here.open.sort(key=lambda child: -child.score)
        return Fork(self.query, self.path, tuple(child.node for child in self.here.open[:limit]))

    def candidate(self) -> Candidate:
        page = self.ranking or TreePage(())
        return Candidate(self.query, self.path[:-1], self.here.node, page.terms, page.passages)

    def accept(self) -> None:
        leaf, path = self.here.node, titles(self.path[:-1])
        # A record may have a title and no text.
        text = leaf.text or "".join(path[-1:])
        self.answer = Answer("found", text, path, leaf.citations, leaf)

    def leave(self) -> None:
        """Give up on this node for good, and go to its parent."""
        left = self.trail.pop()
        if self.trail:
            self.here.open.remove(left)

    def climb_to_best(self) -> None:
        """Go up to where the way to the best untried passage parts from the trail."""
        for depth, (parent, child) in enumerate(zip(self.trail, self.trail[1:], strict=False)):
            if parent.score > child.score:
                del self.trail[depth + 1 :]
                return
