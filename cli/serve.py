"""`frameweave serve`: offer an index to MCP clients."""

import asyncio
import signal

from frameweave.frames import UsageError
from frameweave.harness import TreeSearch
from frameweave.stores import open_store
from frameweave.stores.model.documents import DEFAULT_TREE
from frameweave.tools import ToolRouter, multistore_query_tool

from ._terminal import warn
from .search import embedder_for

PORT = 8765
TIMEOUT = 120


async def command(
    *,
    db: str,
    http: bool = False,
    port: int | None = None,
    filter: str | None = None,
    tree: str = DEFAULT_TREE,
    embed_model: str | None = None,
    embed_base_url: str | None = None,
) -> None:
    """Offer an index to MCP clients, as the tools multistore_query and tree_recursive_search.

    Args:
        db: An index made by `frameweave index`.
        http: Serve on a loopback port, instead of standard input and output.
        port: The port for --http. The default is 8765, and 0 takes any free one.
        filter: Clients can reach only the passages that pass this.
        tree: The tree to walk, if the index has several.
        embed_model: What to embed queries with. The default is the model that the index records.
        embed_base_url: The address of the OpenAI-compatible server, if the index was made with one.
    """
    if port is not None and not http:
        raise UsageError("--port needs --http")
    from frameweave.tools.mcp import serve_http, serve_stdio

    embedder = await embedder_for(db, embed_model, embed_base_url, None)
    async with open_store(db, embedder=embedder, scope=filter, create=False) as store:
        if tree not in (trees := (await store.info()).trees):
            warn(f"no passage to serve is in the tree {tree!r}; those with some: {list(trees)}")
        router = ToolRouter(
            [multistore_query_tool(store), TreeSearch(store, tree)],
            name="frameweave",
            timeout=TIMEOUT,
        )
        if http:
            async with serve_http(router, port=PORT if port is None else port) as url:
                print(url, flush=True)
                await asyncio.Event().wait()
        else:
            # A read of standard input cannot be cancelled, and there is nothing to save.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            await serve_stdio(router)
