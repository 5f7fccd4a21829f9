"""The router and the MCP mount, under the checks that every duplex must pass."""

import anyio
import pytest

from frameweave.frames import ToolCall
from frameweave.testing import check_duplex
from frameweave.tools import ToolRouter


async def now():
    return 1


def in_a_thread():
    return 1


async def never():
    await anyio.sleep_forever()


ROUTER = ToolRouter([now, in_a_thread, never])


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.parametrize("router", [ROUTER, ToolRouter([ROUTER])], ids=["plain", "nested"])
@pytest.mark.parametrize("name", ["now", "in_a_thread"])
async def test_a_router_obeys_the_laws(router, name, anyio_backend):
    await check_duplex(router, ToolCall(name), slow=ToolCall("never"))


async def test_a_mounted_server_obeys_the_laws():
    pytest.importorskip("mcp")
    from frameweave.tools.mcp import McpTools, mcp_server

    await check_duplex(McpTools(mcp_server(ROUTER)), ToolCall("now"), slow=ToolCall("never"))
