"""The state of a search: its position in the tree, and the branches that are left to try."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta

from frameweave.frames import TreeNode, TreePage

from .values import Answer, Candidate, Fork

MAX_QUERY = 4_000
LEAF_KINDS = ("passage", "paragraph")


@dataclass(eq=False)
class Branch:
    """A node that the search has seen. `open` holds the children that are still worth trying."""

    node: TreeNode
    open: list["Branch"] = field(default_factory=list)
    listed: bool = False
    cursor: str | None = None
    unlisted_score: float = 0.0
    passages_done: bool = False

    @property
    def is_leaf(self) -> bool:
        """Whether the node is a passage or a paragraph."""
        return self.node.kind in LEAF_KINDS

    @property
    def score(self) -> float:
        """An upper bound on the score of any untried passage below this node."""
        if not self.listed:
            return self.node.score or 0.0
        return max([self.unlisted_score, *(child.score for child in self.open)])

    @property
    def needs_listing(self) -> bool:
        """Whether the best remaining child may be on a page that has not been fetched."""
        if self.cursor is None:
            return not self.listed
        return all(child.score < self.unlisted_score for child in self.open)

    def add(self, page: TreePage) -> None:
        """Add a fetched page of children."""
        children = map(Branch, page.nodes)
        self.open += (child for child in children if not (self.passages_done and child.is_leaf))
        self.listed = True
        self.cursor = page.cursor if page.nodes else None
        self.unlisted_score = (page.nodes[-1].score or 0.0) if self.cursor else 0.0


@dataclass
class TreeWalk:
    """The blackboard of one search. `trail` runs from the root to the current node."""

    query: Annotated[str, Meta(max_length=MAX_QUERY, description="The question, in plain words.")]
    trail: list[Branch] = field(default_factory=lambda: [Branch(TreeNode("", "root"))])
    ranking: TreePage | None = None
    rejected: int = 0
    too_deep: bool = False
    answer: Answer | None = None

    @property
    def here(self) -> Branch:
        """The current branch."""
        return self.trail[-1]

    @property
    def path(self) -> tuple[TreeNode, ...]:
        """The nodes on the trail, without the root."""
        return tuple(branch.node for branch in self.trail[1:])

    def at_leaf(self) -> bool:
        """Whether the current node is a passage or a paragraph."""
        return self.here.is_leaf

    def fork(self, limit: int) -> Fork:
        """Sort the open children, best first, and return the first `limit` for a navigator."""
        self.here.open.sort(key=lambda child: -child.score)
        return Fork(self.query, self.path, tuple(child.node for child in self.here.open[:limit]))

    def candidate(self) -> Candidate:
        """Return the current leaf for an evaluator."""
        page = self.ranking or TreePage(())
        return Candidate(self.query, self.path[:-1], self.here.node, page.terms, page.passages)

    def leave(self) -> None:
        """Discard the current node, and go back to its parent."""
        left = self.trail.pop()
        if self.trail:
            self.here.open.remove(left)

    def leave_section(self) -> None:
        """Discard the current passage, and the others that stand directly under its heading."""
        self.leave()
        if self.here.node.kind == "section":
            self.here.open = [child for child in self.here.open if not child.is_leaf]
            self.here.passages_done = True

    def climb_to_best(self) -> None:
        """Backtrack to the node where the path to the best untried passage leaves the trail."""
        for depth, (parent, child) in enumerate(zip(self.trail, self.trail[1:], strict=False)):
            if parent.score > child.score:
                del self.trail[depth + 1 :]
                return
