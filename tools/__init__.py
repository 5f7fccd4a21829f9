"""Tool definitions, the router and search tools. `.mcp` and `.web` each need their extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .definition import Tool, tool
from .export import anthropic_tools, openai_tools, result_text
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
    "result_text",
    "search_tools",
    "tool",
    "tree_search_tool",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The search tools load the stores, which a host with only its own tools never needs."""
        if name in __all__:
            return getattr(import_module(".search", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
