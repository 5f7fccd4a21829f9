"""Tree search as a behaviour tree, and so as a duplex."""

import asyncio
from collections.abc import Callable
from typing import Any, Literal, cast

from msgspec.structs import asdict, replace

from frameweave.combinators import Duplex
from frameweave.combinators.runtime.callbacks import call_hook
from frameweave.frames import (
    CallError,
    Capabilities,
    ToolCall,
    TreeQuery,
    UsageError,
    WrongTypeError,
)
from frameweave.frames.checks import check_callable, check_count
from frameweave.stores.model.documents import DEFAULT_TREE

from ..bt import Action, BehaviourTree, Budget, Condition, Node, Repeat, Run, Selector, Sequence
from ..bt.leaves import takes_run
from .by_model import ModelEvaluator, ModelNavigator, ModelWriter
from .by_score import ScoreEvaluator, ScoreNavigator
from .lead import lead_of
from .values import Alternative, Answer, Candidate, titles
from .walk import TreeWalk

DESCRIPTION = (
    "Find the one passage of the indexed documents that answers a question, by walking their "
    "folders and headings. Returns its text, its heading path and citations, or the status "
    "no_evidence if nothing fits."
)
BUDGET = Budget(steps=5_000, model_calls=64)
MAX_ALTERNATIVES = 20
ALTERNATIVE_SHARE = 0.4
"""A runner-up needs this share of the answer's score."""


class TreeSearch(BehaviourTree[TreeWalk]):
    """Walks a tree store down to the passage that answers a call's `query`. Returns an `Answer`.

    At each node it lists the children, and a navigator picks one. An evaluator judges the passage
    that is reached, and the search backtracks if it is rejected. A failure of the store or the
    model fails the call: it is never reported as `no_evidence`.

    As a duplex it answers `ToolCall(name, {"query": ...})`. `Cancel` ends one call, and `Abort` the
    calls of its `stream_id`, or all. The search stays usable. A call can fail with these codes:

    | Code | Cause |
    |---|---|
    | `invalid_arguments`, `unknown_tool` | A missing or overlong `query`, or another tool's name |
    | `cancelled`, `aborted` | A `Cancel` or an `Abort` |
    | `busy` | A search is already running, under `policy="busy"` |
    | `timeout`, `budget_exceeded` | A limit was reached |
    | `not_found`, `unavailable`, `model_error` | The store's or the model's own error |
    | `tool_error` | The search is not `valid`, or your function raised |

    An unsuitable `store` or `tree_id` is listed in `errors`. Other invalid arguments raise
    `WrongTypeError` or `UsageError`.

    Args:
        store: a store, or any duplex that answers `TreeQuery`.
        name: the tool's name, as a model sees it.
        description: what a model is told of the tool.
        model: used for whichever of `navigator` and `evaluator` is not given.
        navigator: gets a `Fork`; returns the index of a child, or None to backtrack. The default
            is `ScoreNavigator()`.
        evaluator: gets a `Candidate`; returns whether to accept it. The default is
            `ScoreEvaluator()`. Both may be async, and may take the `Run` as a second argument.
        max_depth: how many levels below the root the walk may go.
        max_children: how many children a navigator is shown at once.
        max_passages: how many passages may be rejected before the answer is `no_evidence`.
        budget: the steps and model calls allowed for each question.
        timeout: the seconds allowed for each question.
        policy: with `"busy"`, one search runs at a time and the next is refused.
        alternatives: how many runners-up to add, from other sections. Scores choose them.
        writer: a model that writes `statements` from the answer and its runners-up. If it fails or
            keeps misquoting, the passage comes without them, and `reason` says why.

    The other options are those of `BehaviourTree`.
    """

    kind = "tree_search"
    idempotent = True

    def __init__(
        self,
        store: Any,
        tree_id: str = DEFAULT_TREE,
        *,
        name: str = "tree_recursive_search",
        description: str = DESCRIPTION,
        model: Duplex | None = None,
        navigator: Callable[..., Any] | None = None,
        evaluator: Callable[..., Any] | None = None,
        max_depth: int = 12,
        max_children: int = 8,
        max_passages: int = 5,
        budget: Budget = BUDGET,
        manual: bool = False,
        transitions: bool = False,
        max_concurrency: int | None = None,
        timeout: float | None = 120,
        policy: Literal["wait", "busy"] = "wait",
        alternatives: int = 0,
        writer: Duplex | None = None,
    ) -> None:
        self.store = getattr(store, "trees", store)
        self.tree_id = tree_id
        if navigator is None:
            navigator = ScoreNavigator() if model is None else ModelNavigator(model)
        if evaluator is None:
            evaluator = ScoreEvaluator() if model is None else ModelEvaluator(model)
        self._navigator = _Judge("navigator", navigator)
        self._evaluator = _Judge("evaluator", evaluator)
        self._best_first = isinstance(navigator, ScoreNavigator)
        self.max_depth = check_count("max_depth", max_depth)
        self.max_children = check_count("max_children", max_children)
        self.max_passages = check_count("max_passages", max_passages)
        self._alternatives = check_count("alternatives", alternatives, least=0)
        if alternatives > MAX_ALTERNATIVES:
            raise UsageError(f"alternatives must be at most {MAX_ALTERNATIVES}, not {alternatives}")
        self._writer = None if writer is None else ModelWriter(writer)
        has_store = isinstance(self.store, Duplex) and issubclass(TreeQuery, self.store.accepts)
        super().__init__(
            self._tree(),
            blackboard=TreeWalk,
            name=name,
            description=description,
            result=lambda walk: walk.answer,
            budget=budget,
            manual=manual,
            transitions=transitions,
            max_concurrency=max_concurrency,
            timeout=timeout,
            policy=policy,
            uses=[
                *[self.store] * has_store,
                *self._navigator.uses,
                *self._evaluator.uses,
                *(self._writer.uses if self._writer else ()),
            ],
        )
        if not has_store:
            self.errors += (f"store must answer TreeQuery, and {type(store).__name__} does not",)
        if not (isinstance(tree_id, str) and tree_id):
            self.errors += (f"tree_id must name a tree, not {tree_id!r}",)

    async def ask(self, query: str) -> Answer:
        """Open the search, answer one question and close it again.

        Raises `CallError` if the search fails, and `UsageError` if it is `manual`.
        """
        if self.manual:
            raise UsageError("a manual search needs Tick frames: open() it, and send them")
        async with self.open() as connection:
            reply = await connection.call(ToolCall(self.name, {"query": query}))
        return cast(Answer, reply.unwrap())

    def describe(self, state: Any = None) -> Capabilities:
        """Describe the search as one tool, which is read-only."""
        described = super().describe(state)
        return replace(described, tools=tuple(replace(s, read_only=True) for s in described.tools))

    def _tree(self) -> Node:
        def step(function: Callable[..., Any], name: str) -> Action:
            # Nothing is caught: a selector would take a store's error for a reason to back up.
            return Action(function, catch=(), name=name)

        at_leaf = Condition(TreeWalk.at_leaf)
        judge = Sequence(at_leaf, step(self._evaluate, "evaluate"), name="judge")
        descend = Sequence(
            Condition(self._may_descend, name="at_branch"),
            step(self._list_children, "list_children"),
            step(self._navigate, "navigate"),
            name="descend",
        )
        move = Selector(judge, descend, step(self._back_up, "back_up"), name="move")
        return Repeat(move, until=lambda walk: walk.answer is not None, name="walk")

    def _may_descend(self, walk: TreeWalk) -> bool:
        if walk.at_leaf():
            return False
        within = len(walk.trail) <= self.max_depth
        walk.too_deep |= not within
        return within

    async def _list_children(self, walk: TreeWalk, run: Run) -> bool:
        while (here := walk.here).needs_listing:
            request = TreeQuery(
                self.tree_id,
                "children",
                node_id=here.node.node_id if len(walk.trail) > 1 else None,
                query=walk.query,
                limit=self.max_children,
                cursor=here.cursor,
            )
            walk.ranking = (await run.call(self.store, request)).unwrap()
            here.add(walk.ranking)
            if self._best_first and request.cursor is not None:
                walk.climb_to_best()
        return bool(here.open)

    async def _navigate(self, walk: TreeWalk, run: Run) -> bool:
        fork = walk.fork(self.max_children)
        index = await self._navigator.ask(fork, run)
        if index is None:
            # Later pages of a ranked list are worse still. Those of an unranked one may be better.
            walk.here.open.clear()
            return walk.here.cursor is not None and fork.children[0].score is None
        if type(index) is not int or not 0 <= index < len(fork.children):
            wanted = f"an index from 0 to {len(fork.children) - 1}, or None"
            raise CallError("tool_error", f"the navigator must return {wanted}, not {index!r}")
        walk.trail.append(walk.here.open[index])
        return True

    async def _evaluate(self, walk: TreeWalk, run: Run) -> bool:
        candidate = walk.candidate()
        if not await self._evaluator.ask(candidate, run):
            walk.rejected += 1
            return False
        best = await asyncio.to_thread(_describe, candidate)
        others = await self._runners_up(walk, run)
        answer = Answer("found", leaf=candidate.leaf, alternatives=others, **asdict(best))
        if self._writer is not None:
            try:
                statements = await self._writer(walk.query, (best, *others), run)
                answer = replace(answer, statements=statements)
            except CallError as error:
                # The passage is still worth having.
                answer = replace(answer, reason=error.message)
        walk.answer = answer
        return True

    async def _runners_up(self, walk: TreeWalk, run: Run) -> tuple[Alternative, ...]:
        """Walk on from the accepted passage, by score alone, to the best of other sections."""
        if not (self._alternatives and (score := walk.here.node.score)):
            return ()
        found: list[Alternative] = []
        walk.leave_section()
        while walk.trail and len(found) < self._alternatives:
            walk.climb_to_best()
            if walk.here.score < ALTERNATIVE_SHARE * score:
                break
            if walk.at_leaf():
                found.append(await asyncio.to_thread(_describe, walk.candidate()))
                walk.leave_section()
            elif self._may_descend(walk) and await self._list_children(walk, run):
                walk.trail.append(max(walk.here.open, key=lambda child: child.score))
            else:
                walk.leave()
        return tuple(found)

    def _back_up(self, walk: TreeWalk) -> None:
        walk.leave()
        if not walk.trail or walk.rejected >= self.max_passages:
            walk.answer = Answer("no_evidence", reason=self._no_evidence_reason(walk))
        elif self._best_first:
            walk.climb_to_best()

    def _no_evidence_reason(self, walk: TreeWalk) -> str:
        reasons = []
        if walk.rejected:
            tried = "1 passage was" if walk.rejected == 1 else f"{walk.rejected} passages were"
            reasons.append(f"{tried} read and rejected")
        if walk.too_deep:
            reasons.append(f"part of the tree lies below max_depth={self.max_depth}")
        return ", and ".join(reasons) or "no branch of the tree fits the question"


def _describe(candidate: Candidate) -> Alternative:
    leaf, path = candidate.leaf, titles(candidate.path)
    # A record may have a title and no text.
    text = leaf.text or "".join(path[-1:])
    confidence = round(ScoreEvaluator().support(candidate), 2)
    return Alternative(text, path, leaf.citations, lead_of(text, candidate), confidence)


class _Judge:
    """Calls a navigator or an evaluator, whether it is plain or async, with or without a `Run`."""

    def __init__(self, role: str, function: Callable[..., Any]) -> None:
        check_callable(role, function)
        if isinstance(function, type):
            raise WrongTypeError(f"{role} is a class: pass {function.__name__}(...) instead")
        self._function = function
        self._takes_run = takes_run(function)
        self.uses: tuple[Duplex, ...] = tuple(getattr(function, "uses", ()))

    async def ask(self, question: object, run: Run) -> Any:
        arguments = (question, run) if self._takes_run else (question,)
        return await call_hook(self._function, *arguments)
