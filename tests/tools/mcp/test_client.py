"""MCP servers, mounted as tools."""

import asyncio
import sys
from subprocess import PIPE

import anyio
import pytest

pytest.importorskip("mcp")

from mcp import types
from mcp.server import Server

from frameweave.frames import CallError, Describe, ErrorInfo, Progress, ToolCall, UsageError
from frameweave.tools import ToolRouter
from frameweave.tools.mcp import McpTools, mcp_server, serve_http
from frameweave.tools.mcp.client import PROGRESS_LIMIT, TOOL_LIMIT

from . import mcp_peer

PEER = [sys.executable, mcp_peer.__file__]


async def names(duplex):
    async with duplex.open() as conn:
        return [spec.name for spec in (await conn.call(Describe())).unwrap().tools]


def listing(pages):
    """A server that lists these pages of tool names."""

    async def list_tools(context, params):
        at = int(params.cursor or 0)
        tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in pages[at]]
        more = str(at + 1) if at + 1 < len(pages) else None
        return types.ListToolsResult(tools=tools, next_cursor=more)

    return Server("listing", on_list_tools=list_tools)


async def assert_death_answers_every_call(conn):
    for _ in range(3):
        await conn.send(ToolCall("hang"))
        assert isinstance(await conn.receive(), Progress)
    await conn.send(ToolCall("die"))
    with anyio.fail_after(30):
        replies = [await conn.receive() for _ in range(4)] + [await conn.call(ToolCall("hang"))]
    assert [reply.error.code for reply in replies] == ["unavailable"] * 5
    assert (await conn.call(ToolCall("local"))).value == "alive"


async def local():
    return "alive"


async def test_a_stdio_server_from_start_to_death(monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "x")
    mounted = McpTools([*PEER, "theirs"], name="peer", env={"GIVEN": "yes"})
    async with ToolRouter([mounted, local]).open() as conn:
        spec = (await conn.call(Describe())).unwrap().tools[0]
        assert (spec.name, spec.description) == ("math_add", "Add two numbers.")
        assert spec.idempotent
        assert ("peer", "mcp") in [(node.name, node.kind) for node in conn.scan().nodes]
        assert (await conn.call(ToolCall("math_add", {"a": 1, "b": 2}))).value == 3
        assert (await conn.call(ToolCall("variable", {"name": "GIVEN"}))).value == "yes"
        assert (await conn.call(ToolCall("variable", {"name": "HOST_SECRET"}))).value == "unset"

        for unsendable in (object(), "\udcff"):
            result = await conn.call(ToolCall("variable", {"name": unsendable}))
            assert result.error.code == "invalid_arguments"

        seen = []
        await conn.call(ToolCall("count", {"to": 50}), on_progress=seen.append)
        assert [(p.message, p.done, p.total) for p in seen] == [
            ("counting", n + 1, 50) for n in range(50)
        ]

        hang = ToolCall("hang")
        result = await conn.call(hang, on_progress=lambda _: conn.cancel(hang.call_id))
        assert result.error.code == "cancelled"
        assert (await conn.call(ToolCall("was_stopped", timeout=30))).value is True

        await assert_death_answers_every_call(conn)


async def test_an_http_server_that_dies_answers_every_call():
    server = await asyncio.create_subprocess_exec(*PEER, "ours-on-http", stdout=PIPE)
    try:
        url = (await server.stdout.readline()).decode().strip()
        async with ToolRouter([McpTools(url), local]).open() as conn:
            await assert_death_answers_every_call(conn)
    finally:
        if server.returncode is None:
            server.kill()
        await server.wait()


async def test_errors_and_images_come_across():
    async with McpTools(mcp_peer.theirs()).open() as conn:
        refused = (await conn.call(ToolCall("refuse"))).error
        unknown = (await conn.call(ToolCall("refuses"))).error
        picture = (await conn.call(ToolCall("picture"))).value
    assert (refused.code, unknown.code) == ("tool_error", "unknown_tool")
    assert "not today" in refused.message
    assert picture == [{"type": "image", "data": "cG5n", "mimeType": "image/png"}]


async def test_values_and_error_codes_survive_a_trip_between_routers():
    def decline():
        raise CallError("not_found", "no such order", retryable=True)

    values = [None, 0, "", "3", "żółć", [1, "a"], {}, {"result": 3}, {"a": {"b": None}}]
    router = ToolRouter({"echo": lambda value: value, "decline": decline})
    async with serve_http(router) as url, McpTools(url).open() as conn:
        echoes = [(await conn.call(ToolCall("echo", {"value": v}))).unwrap() for v in values]
        error = (await conn.call(ToolCall("decline"))).error
    assert echoes == values
    assert error == ErrorInfo("not_found", "no such order", True)


async def test_headers_reach_the_server(monkeypatch):
    seen = []

    async def list_tools(context, params):
        seen.append(context.request.headers["authorization"])
        return types.ListToolsResult(tools=[])

    spy = Server("spy", on_list_tools=list_tools)
    monkeypatch.setattr("frameweave.tools.mcp.transports.mcp_server", lambda router: spy)
    async with serve_http(ToolRouter([])) as url:
        assert await names(McpTools(url, headers={"Authorization": "Bearer k"})) == []
    assert seen == ["Bearer k"]


async def test_progress_past_the_limit_is_dropped_and_the_call_completes():
    seen, flooded = [], asyncio.Event()

    async def flood(call: mcp_peer.Call):
        for n in range(2 * PROGRESS_LIMIT):
            await call.progress(done=n)
        flooded.set()
        return "done"

    async def slow_reader(report):
        await flooded.wait()
        seen.append(report.done)

    async with McpTools(mcp_server(ToolRouter([flood]))).open() as conn:
        assert (await conn.call(ToolCall("flood"), on_progress=slow_reader)).value == "done"
    assert seen[:PROGRESS_LIMIT] == list(range(PROGRESS_LIMIT))
    assert len(seen) < PROGRESS_LIMIT + 5


async def test_tools_are_chosen_and_named():
    server = listing([["a.b", "c"], [], ["local"]])
    assert await names(McpTools(server, prefix="x_")) == ["x_a_b", "x_c", "x_local"]
    assert await names(ToolRouter([McpTools(server, only=["c"]), local])) == ["c", "local"]
    with pytest.raises(UsageError, match="two tools named 'local'"):
        await names(ToolRouter([McpTools(server), local]))
    with pytest.raises(UsageError, match="no tool named d"):
        await names(McpTools(server, only=["c", "d"]))
    with pytest.raises(UsageError, match="would both be named 'a_b'"):
        await names(McpTools(listing([["a.b", "a/b"]])))


async def test_a_tool_left_out_cannot_be_called():
    async with McpTools(mcp_peer.theirs(), only=["refuse"]).open() as conn:
        assert (await conn.call(ToolCall("picture"))).error.code == "unknown_tool"


async def test_a_list_past_the_limit_is_refused():
    most = [f"t{n}" for n in range(TOOL_LIMIT)]
    assert await names(McpTools(listing([most]))) == most
    with pytest.raises(CallError, match="more than 1000 tools"):
        await names(McpTools(listing([most, ["more"]])))


@pytest.mark.parametrize(
    ("command", "seconds", "reason"),
    [
        (["./no-such-program"], 30, "No such file"),
        ([sys.executable, "-c", ""], 30, "ended before it had listed its tools"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], 0.2, "no answer within 0.2 s"),
    ],
)
async def test_a_server_that_does_not_start_says_why(command, seconds, reason):
    before = asyncio.all_tasks()
    with pytest.raises(CallError, match=f"cannot open the MCP server 'peer': .*{reason}"):
        await names(McpTools(command, name="peer", open_timeout=seconds))
    assert asyncio.all_tasks() <= before


async def test_a_url_that_fails_is_not_quoted():
    async with serve_http(ToolRouter([])) as url:
        with pytest.raises(CallError, match="cannot open") as caught:
            await names(McpTools(f"{url}/wrong?key=secret"))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("server", "options"),
    [
        ("python app.py", {}),
        ([], {}),
        (["app"], {"headers": {}}),
        ("http://127.0.0.1/mcp", {"env": {}}),
    ],
)
def test_an_address_that_cannot_work_is_refused_at_once(server, options):
    with pytest.raises(UsageError):
        McpTools(server, **options)
