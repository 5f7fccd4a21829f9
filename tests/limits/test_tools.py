# ruff: noqa: F811 - a test names the fixtures that this module imports
import sys

import pytest

pytest.importorskip("mcp", reason="needs the mcp extra")

from mcp import Client, StdioServerParameters

from frameweave.tools.mcp import McpTools
from tests.cli.test_serve import db  # noqa: F401
from tests.tools.mcp.test_client import listing, names

HASTY = """
import sys
from frameweave.cli import main, serve
serve.TIMEOUT = 1e-9
sys.exit(main())
"""


async def test_a_mounted_tools_long_name_is_cut():
    assert await names(McpTools(listing([["x" * 64, "y" * 65]]))) == ["x" * 64, "y" * 64]


async def test_a_served_call_that_runs_too_long(db):
    server = StdioServerParameters(command=sys.executable, args=["-c", HASTY, "serve", "--db", db])
    async with Client(server) as client:
        result = await client.call_tool("multistore_query", {"query": "tea"})
    assert (result.is_error, "timeout" in result.content[0].text) == (True, True)
