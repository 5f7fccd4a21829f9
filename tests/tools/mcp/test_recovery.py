"""Mounted servers that restart, forget us, refuse us or die."""

import asyncio
import json
import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

pytest.importorskip("mcp")

from frameweave.frames import CallError, Describe, ToolCall
from frameweave.tools import ToolRouter
from frameweave.tools.mcp import McpTools, serve_http
from frameweave.tools.mcp.sessions import Session

HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "scripted", "version": "1"},
}
SCHEMA = {"type": "object", "properties": {"tags": {"type": "array"}, "note": {"type": "string"}}}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        self.reply(405)

    do_DELETE = do_GET

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if answer := self.server.answer(asked, self.headers["mcp-session-id"]):
            self.reply(*answer)

    def reply(self, status, body="", headers=None):
        kind = "text/plain" if isinstance(body, str) else "application/json"
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for pair in {"Content-Type": kind, "Content-Length": len(data), **(headers or {})}.items():
            self.send_header(*pair)
        self.end_headers()
        self.wfile.write(data)


class Scripted(ThreadingHTTPServer):
    """A server with sessions. `ran` has the arguments of each call that it took."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.handshakes, self.session, self.ran = 0, None, []
        self.tool, self.to_strangers, self.to_all, self.to_calls = "t", (404,), None, None
        self.other_tools = []
        self.holding, self.release = threading.Event(), threading.Event()

    def answer(self, asked, session):
        method, envelope = asked["method"], {"jsonrpc": "2.0", "id": asked.get("id")}
        if self.to_all:
            return self.to_all
        if method == "initialize":
            self.handshakes += 1
            self.session = f"s{self.handshakes}"
            return 200, envelope | {"result": HELLO}, {"Mcp-Session-Id": self.session}
        if session is None or session != self.session:
            return self.to_strangers
        if method == "tools/list":
            tools = [{"name": self.tool, "inputSchema": SCHEMA}, *self.other_tools]
            return 200, envelope | {"result": {"tools": tools}}
        if method != "tools/call":
            return (202,)
        self.ran.append(arguments := asked["params"]["arguments"])
        if arguments.get("note") == "hold":
            self.holding.set()
            self.release.wait(60)
        if self.to_calls is not None:
            return self.to_calls
        return 200, envelope | {"result": {"content": [{"type": "text", "text": "ok"}]}}


@pytest.fixture
def server():
    with Scripted() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.release.set()
        server.shutdown()


def rpc_error(message, code=-32000):
    return {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}


@pytest.mark.parametrize(
    "refusal",
    [
        (404,),
        (400, rpc_error("Bad Request: No valid session ID provided")),
        (400, "Invalid session"),
    ],
)
async def test_forgotten_calls_share_one_new_session_and_each_runs_once(server, refusal):
    server.to_strangers, before = refusal, asyncio.all_tasks()
    async with McpTools(server.url).open() as conn:
        held = asyncio.create_task(conn.call(ToolCall("t", {"note": "hold"})))
        await asyncio.to_thread(server.holding.wait, 60)
        server.session = None
        calls = [conn.call(ToolCall("t", {"note": str(n)})) for n in range(8)]
        assert [result.value for result in await asyncio.gather(*calls)] == ["ok"] * 8
        server.release.set()
        assert (await held).value == "ok"
    assert sorted(each["note"] for each in server.ran) == [*"01234567", "hold"]
    assert server.handshakes == 2
    assert asyncio.all_tasks() <= before


async def test_a_failed_handshake_is_tried_again_by_the_next_call(server):
    async with McpTools(server.url).open() as conn:
        server.to_all = (404,)
        assert (await conn.call(ToolCall("t"))).error.code == "unavailable"
        server.to_all = None
        assert (await conn.call(ToolCall("t"))).value == "ok"
        server.session, server.tool = None, "other"
        assert (await conn.call(ToolCall("t"))).error.code == "unknown_tool"
    assert len(server.ran) == 1


async def test_a_server_that_forgets_every_session_is_asked_twice(server):
    async with McpTools(server.url).open() as conn:
        server.to_calls = (404,)
        assert (await conn.call(ToolCall("t"))).error.code == "unavailable"
    assert len(server.ran) == 2


@pytest.mark.parametrize(
    ("answer", "code", "retryable", "words"),
    [
        ((401, rpc_error("bad key sk-12345678")), "unauthorized", False, "401 (bad key [key])"),
        ((403,), "unauthorized", False, "answered 403"),
        ((429, "", {"Retry-After": "7"}), "rate_limited", True, "429, and asks for a wait of 7 s"),
        ((500, rpc_error("session id lost")), "unavailable", True, "the call may have run"),
        ((503,), "unavailable", True, "answered 503"),
        ((400, "no"), "bad_request", False, "answered 400"),
        ((400, rpc_error("bad session_id", -32602)), "invalid_arguments", False, "bad session_id"),
        ((), "unavailable", True, "has gone, and the call may have run"),
    ],
)
async def test_failures_are_told_apart_and_not_repeated(server, answer, code, retryable, words):
    async with McpTools(server.url, headers={"Authorization": "Bearer sk-12345678"}).open() as conn:
        server.to_calls = answer
        error = (await conn.call(ToolCall("t"))).error
        assert (error.code, error.retryable, len(server.ran)) == (code, retryable, 1)
        assert words in error.message
        server.to_calls = None
        assert (await conn.call(ToolCall("t"))).value == "ok"


@pytest.mark.parametrize(
    ("status", "code"), [(401, "unauthorized"), (429, "rate_limited"), (502, "unavailable")]
)
async def test_a_refusal_to_open_names_its_status(server, status, code):
    server.to_all = (status,)
    with pytest.raises(CallError, match=f"{code}: cannot open .* answered {status}"):
        async with McpTools(server.url).open():
            pass


async def test_a_mounted_schema_is_completed_and_guides_repairs(server):
    async with McpTools(server.url).open() as conn:
        (spec,) = (await conn.call(Describe())).unwrap().tools
        await conn.call(ToolCall("t", {"tags": "[1]", "note": "[1]"}))
    assert spec.parameters["properties"]["tags"] == {"type": "array", "items": {}}
    assert server.ran == [{"tags": [1], "note": "[1]"}]


async def test_a_tool_that_runs_only_as_a_task_is_not_offered(server):
    server.other_tools = [
        {"name": support, "inputSchema": SCHEMA, "execution": {"taskSupport": support}}
        for support in ("optional", "required")
    ]
    async with McpTools(server.url).open() as conn:
        specs = (await conn.call(Describe())).unwrap().tools
    assert [spec.name for spec in specs] == ["t", "optional"]


@pytest.mark.parametrize("stays_down", [True, False])
async def test_a_call_whose_reply_cannot_be_resumed_may_have_run(server, monkeypatch, stays_down):
    answer = server.answer

    def die_in_a_call(asked, session):
        if asked["method"] == "tools/call" and stays_down:
            server.shutdown()
            server.socket.close()
        return answer(asked, session)

    monkeypatch.setattr(Handler, "do_GET", lambda handler: handler.reply(404))
    server.answer = die_in_a_call
    server.to_calls = (200, "id: 1\nretry: 1\ndata:\n\n", {"Content-Type": "text/event-stream"})
    async with McpTools(server.url).open() as conn:
        error = (await conn.call(ToolCall("t"), timeout=60)).error
    assert (error.code, len(server.ran)) == ("unavailable", 1)
    assert "may have run" in error.message


async def test_calls_work_again_once_a_server_is_back():
    router = ToolRouter({"t": lambda: "ok"})
    first = serve_http(router)
    url = await first.__aenter__()
    async with McpTools(url).open() as conn:
        await first.__aexit__(None, None, None)
        assert (await conn.call(ToolCall("t"))).error.code == "unavailable"
        async with serve_http(router, port=urlsplit(url).port):
            assert (await conn.call(ToolCall("t"))).value == "ok"


PROCESS = f"""
import json, os, signal, subprocess, sys, time
print("Starting up", flush=True)
for line in sys.stdin:
    asked = json.loads(line)
    def reply(**part):
        print(json.dumps({{"jsonrpc": "2.0", "id": asked["id"], **part}}), flush=True)
    def say(text):
        reply(result={{"content": [{{"type": "text", "text": text}}]}})
    if asked["method"] == "initialize":
        reply(result={HELLO})
    elif asked["method"] == "tools/list":
        reply(result={{"tools": [{{"name": "t", "inputSchema": {SCHEMA}}}]}})
    elif asked["method"] == "tools/call":
        exec(asked["params"]["arguments"]["note"])
    elif "id" in asked:
        reply(error={{"code": -32601, "message": "unknown"}})
"""


def process(**options):
    return McpTools([sys.executable, "-c", PROCESS], **options).open()


def do(conn, code):
    return conn.call(ToolCall("t", {"note": code}), timeout=60)


async def test_death_is_noticed_though_a_child_holds_the_pipes():
    async with process() as conn:
        child = await do(conn, "say(str(subprocess.Popen(['sleep', '100']).pid))")
        try:
            pending, last = await asyncio.gather(do(conn, ""), do(conn, "say('bye'); os._exit(1)"))
        finally:
            os.kill(int(child.value), signal.SIGKILL)
    assert (pending.error.code, pending.error.retryable, last.value) == (
        "unavailable",
        False,
        "bye",
    )


async def test_restart_runs_the_command_again_but_not_the_call():
    async with process(restart=True) as conn:
        first = (await do(conn, "say(str(os.getpid()))")).value
        error = (await do(conn, "os._exit(1)")).error
        assert (error.code, error.retryable) == ("unavailable", True)
        assert (await do(conn, "say(str(os.getpid()))")).unwrap() != first


@pytest.mark.parametrize("restart", [True, False])
async def test_no_call_is_sent_to_a_process_that_died_while_idle(monkeypatch, restart):
    noticed, lose = asyncio.Event(), Session.lose
    monkeypatch.setattr(Session, "lose", lambda session: (lose(session), noticed.set()))
    async with process(restart=restart) as conn:
        os.kill(int((await do(conn, "say(str(os.getpid()))")).value), signal.SIGKILL)
        await asyncio.wait_for(noticed.wait(), 60)
        result = await do(conn, "say('back')")
    if restart:
        assert result.unwrap() == "back"
    else:
        assert "did not run" in result.error.message
        assert not result.error.retryable


async def test_a_process_that_will_not_end_is_killed(monkeypatch):
    monkeypatch.setattr("frameweave.tools.mcp.process._EXIT_SECONDS", 0.5)
    stubborn = (
        "signal.signal(signal.SIGTERM, signal.SIG_IGN); say(str(os.getpid())); time.sleep(99)"
    )
    async with process() as conn:
        pid = int((await do(conn, stubborn)).value)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


async def test_an_odd_reply_or_one_past_the_limit_still_answers_its_call(monkeypatch, caplog):
    monkeypatch.setattr("frameweave.tools.mcp.process.MAX_MCP_MESSAGE", 1000)
    async with process() as conn:
        assert (await do(conn, "say('x' * 800)")).value == "x" * 800
        half = await do(conn, "say('half ' + chr(0xd83d))")
        assert half.error is None or half.error.code == "tool_error"
        assert (await do(conn, "say('x' * 1000)")).error.code == "unavailable"
    assert "more than 1000 bytes" in caplog.text
