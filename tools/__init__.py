"""Tools that a model can call: `@tool`, the router, exports for model APIs, and store search.

`frameweave.tools.mcp` serves and mounts tools over MCP, and `frameweave.tools.web` searches the
web. Each of those needs the extra of its name.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .definition import Tool, tool
from .export import anthropic_tools, openai_tools, result_content, result_text
from .router import ToolRouter
from .threads import SyncCall

if TYPE_CHECKING:
    from .search import multistore_query_tool, search_tools, tree_search_tool

__all__ = [
    "SyncCall",
    "Tool",
    "ToolRouter",
    "anthropic_tools",
    "multistore_query_tool",
    "openai_tools",
    "result_content",
    "result_text",
    "search_tools",
    "tool",
    "tree_search_tool",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Import the search tools on first use, because they load the stores."""
        if name in __all__:
            return getattr(import_module(".search", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
