"""The Model Context Protocol, both ways: mount a server as tools, or serve tools to a client.

It is built on the official SDK, and needs asyncio and the `mcp` extra.
"""

from frameweave.frames.errors import needs_extra

with needs_extra("mcp"):
    from .client import McpTools
    from .server import mcp_server
    from .transports import serve_http, serve_stdio

__all__ = ["McpTools", "mcp_server", "serve_http", "serve_stdio"]
