"""Each command with a `postgresql://` address, and workers in processes of their own."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

from frameweave.cli import main
from frameweave.stores import open_store
from frameweave.stores.ingest import index_paths
from tests.harness.research.parts import POLICY, REQUEST
from tests.stores.memory.test_processes import RACER

from .server import free_port, run_sql

FRAMEWEAVE = ["-c", "import sys, frameweave.cli; sys.exit(frameweave.cli.main())"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.md").write_text(POLICY)
    (tmp_path / "request.json").write_text(json.dumps(REQUEST))
    return tmp_path


@pytest.fixture
def run(folder, postgres_server, capsys):
    """Gives a command's status and all that it prints, which must not have the password."""

    def run(*arguments):
        status = main(arguments)
        printed = "".join(capsys.readouterr())
        assert postgres_server.password not in printed
        return status, printed

    return run


@pytest.fixture
def index(run, postgres_url):
    assert run("index", "policy.md", "--db", postgres_url)[0] == 0
    return postgres_url


def test_index_search_and_ask(run, index):
    assert json.loads(run("index", "policy.md", "--db", index, "--json")[1])["unchanged"] == 1
    for arguments in (
        ("search", "audit", "--db", index, "--explain"),
        ("ask", index, "who may read the audit trail?", "--scan"),
    ):
        status, printed = run(*arguments)
        assert status == 0
        assert "Only operators" in printed
    status, printed = run("ask", index, "who?", "--embed")
    assert status == 2
    assert "has no vectors" in printed


def test_research_goes_on_from_its_checkpoints(run, folder, postgres_url):
    research = ("research", "request.json", "--db", postgres_url)
    assert run(*research, "--stop-after", "evidence")[0] == 0
    (folder / "policy.md").write_text("# Policy\n\nLogs are kept for ever.\n")
    assert run(*research, "--out", "out")[0] == 0
    assert "30 days" in (folder / "out/report.md").read_text()
    status, printed = run("ask", postgres_url, "logs?")
    assert status == 2
    assert "nothing to ask" in printed


async def test_serve(folder, postgres_url):
    mcp = pytest.importorskip("mcp")
    async with open_store(postgres_url) as store:
        await index_paths(store, folder / "policy.md")
    arguments = [*FRAMEWEAVE, "serve", "--db", postgres_url]
    async with mcp.Client(
        mcp.StdioServerParameters(command=sys.executable, args=arguments)
    ) as client:
        tools = (await client.list_tools()).tools
        replies = [await client.call_tool(tool.name, {"query": "audit trail"}) for tool in tools]
    assert ["Only operators" in reply.content[0].text for reply in replies] == [True, True]


@pytest.mark.parametrize(
    "command",
    [
        "index policy.md --db",
        "search logs --db",
        "ask --queries queries.jsonl",
        "serve --db",
        "research request.json --out out --db",
    ],
)
def test_a_server_that_is_down_is_one_line(run, folder, postgres_server, command):
    (folder / "queries.jsonl").write_text('{"_id": "1", "text": "logs"}')
    place = f"127.0.0.1:{free_port()}/db"
    result = run(*command.split(), f"postgresql://me:{postgres_server.password}@{place}")
    assert result == (
        1,
        f"frameweave: cannot connect to postgresql://{place}: Connection refused\n",
    )


def test_ask_does_not_repeat_an_address_of_another_kind(run, postgres_server):
    status, printed = run("ask", postgres_server.url().replace(":", "+psycopg:", 1), "logs?")
    assert status == 2
    assert "no store opens postgresql+psycopg://" in printed


def test_processes_agree_on_every_checkpoint_and_lose_no_update(postgres_url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        racers = [
            stack.enter_context(
                subprocess.Popen([sys.executable, "-c", RACER, postgres_url, name], **pipes)
            )
            for name in "abc"
        ]
        assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
        for racer in racers:
            print(file=racer.stdin, flush=True)
        (winners,) = {racer.stdout.read() for racer in racers}
    assert len(winners.splitlines()) == 25
    count = "SELECT value FROM frameweave.memory WHERE key = 'count'"
    assert run_sql(postgres_url, count) == [(b"75",)]
