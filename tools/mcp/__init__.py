"""The Model Context Protocol, both ways: mount a server as tools, or serve tools to a client.

All code that imports the MCP SDK belongs here. It needs the `mcp` extra.
"""

from frameweave.frames.errors import needs_extra

with needs_extra("mcp"):
    from .client import McpTools
    from .server import mcp_server
    from .transports import serve_http, serve_stdio

__all__ = ["McpTools", "mcp_server", "serve_http", "serve_stdio"]
