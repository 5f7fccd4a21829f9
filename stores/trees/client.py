"""Plain calls to a tree store, in place of `TreeQuery` frames."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Literal, Self

from frameweave.combinators import Connection, Duplex
from frameweave.frames import TreeNode, TreePage, TreeQuery, UsageError, WrongTypeError
from frameweave.frames.checks import check_seconds

from ..model.documents import DEFAULT_TREE

PAGE = 200


class TreeClient:
    """Reads one tree. Any number of tasks may use it at once.

    A `node_id` of None is the root. With a `query`, nodes are scored and children come best
    first. A failure, such as an unknown node, raises `CallError`.

    Invalid arguments to the constructor raise `WrongTypeError` or `UsageError`. Using a client that
    is not open, or opening it twice, raises `UsageError`.

    Args:
        store: a store, or any duplex that answers `TreeQuery`, which `async with` opens; or a
            connection to one, which is ready to use and is left open.
        timeout: seconds for each request.
    """

    def __init__(
        self,
        store: Duplex | Connection,
        tree_id: str = DEFAULT_TREE,
        *,
        timeout: float | None = None,
    ) -> None:
        self._store = getattr(store, "trees", store)
        if not isinstance(self._store, Duplex | Connection):
            raise WrongTypeError(
                f"store must be a store, a duplex or a connection, not {type(store).__name__}"
            )
        if not isinstance(tree_id, str) or not tree_id:
            raise UsageError(f"tree_id must name a tree, not {tree_id!r}")
        self.tree_id = tree_id
        self._timeout = None if timeout is None else check_seconds("timeout", timeout)
        self._connection = self._store if isinstance(self._store, Connection) else None
        self._exit = AsyncExitStack()

    async def __aenter__(self) -> Self:
        if isinstance(self._store, Duplex):
            if self._connection is not None:
                raise UsageError("this tree client is already open")
            self._connection = await self._exit.enter_async_context(self._store.open())
            self._exit.callback(setattr, self, "_connection", None)
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._exit.aclose()

    async def query(
        self,
        op: Literal["node", "children", "path"],
        node_id: str | None = None,
        *,
        query: str | None = None,
        limit: int = PAGE,
        cursor: str | None = None,
    ) -> TreePage:
        """Send one `TreeQuery` and return its page. An error reply raises `CallError`."""
        if self._connection is None:
            raise UsageError(
                "the tree client is not open: use `async with TreeClient(...) as tree`"
            )
        request = TreeQuery(self.tree_id, op, node_id, query, limit, cursor, timeout=self._timeout)
        return (await self._connection.call(request)).unwrap()

    async def node(self, node_id: str | None = None, *, query: str | None = None) -> TreeNode:
        """Return one node, or raise `CallError` if it is unknown or out of scope."""
        return (await self.query("node", node_id, query=query)).nodes[0]

    async def path(self, node_id: str | None) -> tuple[TreeNode, ...]:
        """Return the nodes from the root to this one, inclusive. Raises as `node` does."""
        return (await self.query("path", node_id)).nodes

    async def children(
        self, node_id: str | None = None, *, query: str | None = None
    ) -> AsyncIterator[TreeNode]:
        """Yield every child, fetching a page at a time. Raises as `node` does."""
        cursor = None
        while True:
            page = await self.query("children", node_id, query=query, cursor=cursor)
            for node in page.nodes:
                yield node
            if (cursor := page.cursor) is None:
                return
