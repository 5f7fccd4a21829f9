"""Tool definitions, the router, search tools, web scoping and MCP."""

from .definition import Tool, tool
from .export import anthropic_tools, openai_tools, result_text
from .router import ToolRouter
from .threads import SyncCall

__all__ = [
    "SyncCall",
    "Tool",
    "ToolRouter",
    "anthropic_tools",
    "openai_tools",
    "result_text",
    "tool",
]
