"""`frameweave serve`, as a process, with the official client."""

import asyncio
import signal
import sys
from subprocess import PIPE

import pytest

pytest.importorskip("mcp")

from mcp import Client, StdioServerParameters

from frameweave.cli import main

SERVE = ["-c", "import sys, frameweave.cli; sys.exit(frameweave.cli.main())", "serve"]


@pytest.fixture
def db(tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "tea.md").write_text("# Tea\n\n## Brewing\n\nSteep green tea for two minutes.\n")
    (folder / "pay.md").write_text("# Pay\n\nSalaries are paid monthly.\n")
    assert main(["index", str(folder), "--db", str(tmp_path / "notes.db")]) == 0
    return str(tmp_path / "notes.db")


async def sources(client, query):
    """The sources that each tool cites."""
    cited = {}
    for tool in (await client.list_tools()).tools:
        assert tool.annotations.read_only_hint
        value = (await client.call_tool(tool.name, {"query": query})).structured_content
        cited[tool.name] = [(c["source"], c["end_line"]) for c in value["citations"]]
    return cited


def both(*citations):
    return {"multistore_query": list(citations), "tree_recursive_search": list(citations)}


async def test_stdio_offers_both_tools_within_the_scope(db):
    args = [*SERVE, "--db", db, "--filter", 'leaf_scope(path="tea.md")']
    async with Client(StdioServerParameters(command=sys.executable, args=args)) as client:
        assert await sources(client, "steep green tea") == both(("tea.md", 5))
        assert await sources(client, "salaries paid monthly") == both()
        mistake = await client.call_tool("multistore_query", {"query": "", "filter": 'text("a"'})
    assert mistake.is_error
    assert "Add ')'" in mistake.content[0].text


async def start(*args):
    return await asyncio.create_subprocess_exec(
        sys.executable, *SERVE, *args, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )


async def interrupt(server):
    """Press Ctrl-C, with standard input still open. Gives what was written to standard error."""
    server.send_signal(signal.SIGINT)
    noise = await server.stderr.read()
    assert await server.wait() in (130, -signal.SIGINT)
    server.stdin.close()
    return noise


async def test_http_offers_both_tools_until_interrupted(db):
    server = await start("--db", db, "--http", "--port", "0")
    try:
        async with Client((await server.stdout.readline()).decode().strip()) as client:
            assert await sources(client, "salaries paid monthly") == both(("pay.md", 3))
    finally:
        noise = await interrupt(server)
    assert noise == b""


async def test_stdio_warns_of_an_empty_tree_and_ends_when_interrupted(db):
    server = await start("--db", db, "--tree", "other")
    try:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        await server.stdout.readline()
    finally:
        noise = await interrupt(server)
    assert b"in the tree 'other'" in noise
    assert b"Traceback" not in noise


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--port", "1"], "--port needs --http"),
        (["--http", "--port", "70000"], "at most 65535"),
        (["--filter", ""], "empty"),
        (["--filter", "text("], "ends too soon"),
    ],
)
def test_bad_options_are_refused(db, capsys, options, complaint):
    assert main(["serve", "--db", db, *options]) == 2
    assert complaint in capsys.readouterr().err


def test_a_missing_index_is_refused_and_not_made(tmp_path, capsys):
    assert main(["serve", "--db", str(tmp_path / "none.db")]) == 2
    assert "none.db" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
