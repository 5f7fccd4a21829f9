"""A FastAPI host with `chat_app` mounted in it. Run it as `python host.py FOLDER LEASE FD`.

Tests steer it through files in FOLDER, so that one may hold up a turn in any process.
"""

import asyncio
import json
import socket
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from fastapi import FastAPI, HTTPException

from frameweave import Call, Delta, ToolCall
from frameweave.harness import Agent, Conversations, FunctionModel
from frameweave.harness.asgi import chat_app
from frameweave.stores import open_store
from frameweave.tools import tool

SECRET = "postgres://admin:hunter2@db"
folder = Path(sys.argv[1])


def note(chat, what):
    with (folder / f"{chat}.ran").open("a") as file:
        print(what, file=file)
    return (folder / f"{chat}.ran").read_text().split().count(what)


async def gate(chat):
    while not (folder / f"{chat}.open").exists():  # noqa: ASYNC110 - another process opens it
        await asyncio.sleep(0.01)


@tool
async def lookup(call: Call) -> dict[str, str]:
    note(call.request.stream_id, "lookup")
    await call.progress("looking", done=1, total=2)
    return {"tenant": call.context}


@tool(approval=True)
async def refund(call: Call, cents: int = 500) -> str:
    note(call.request.stream_id, "refund")
    return "refunded"


@tool
async def ship(call: Call) -> str:
    note(call.request.stream_id, "ship")
    await call.progress("packing")
    await gate(call.request.stream_id)
    return "shipped"


@tool
async def crash() -> str:
    raise ConnectionError(SECRET)


async def model(request):
    """Each word of the user's is a step. "a+b" calls those two tools, and other words are said."""
    asked = max(n for n, message in enumerate(request.messages) if message.role == "user")
    done = sum(message.role == "assistant" for message in request.messages[asked:])
    word, chat = [*request.messages[asked].content.split(), "ok"][done], request.stream_id
    if word.partition("+")[0] in ("lookup", "refund", "ship", "crash", "clerk", "transfer_to_form"):
        for number, name in enumerate(word.split("+")):
            arguments = {"prompt": "refund+refund"} if name == "clerk" else {}
            yield ToolCall(name, arguments, call_id=f"call{number}")  # As servers do, ids repeat.
    elif word in ("slowly", "endlessly"):
        attempt = note(chat, word)
        yield Delta("", f"thought {attempt}", "reasoning")
        yield f"attempt {attempt}, "
        while word == "endlessly" and attempt == 1:
            await asyncio.sleep(0.05)
            yield "and on "
        await gate(chat)
        yield "the end"
    elif word == "fail":
        yield "so far"
        raise ConnectionError(SECRET)
    elif word == "odd":
        yield "a\n\ndata: b\u2028\ud83d"
    else:
        yield f"{word}{' + image' * len(request.messages[asked].media)}"


@dataclass
class Ticket:
    solved: bool


def fill_in(request):
    return json.dumps({"solved": True}) if request.messages[-1].role == "user" else "Solved."


def tenant(request):
    if (name := request.headers.get("x-tenant")) == "banned":
        raise HTTPException(403, {"reason": "unpaid"})
    return name


async def context(request):
    return request.state.tenant


@asynccontextmanager
async def lifespan(app):
    clerk = Agent(FunctionModel(model), [refund], name="clerk")
    form = Agent(FunctionModel(fill_in), name="form", output=Ticket)
    tools = [lookup, refund, ship, crash, clerk.as_tool()]
    agent = Agent(FunctionModel(model), tools, handoffs=[form])
    async with (
        open_store(folder / "chats.db") as store,
        Conversations(agent, store, lease=float(sys.argv[2])).open() as chats,
    ):
        yield {"chats": chats}


app = FastAPI(lifespan=lifespan)
for path, options in {"/chat": {"max_body": 50_000}, "/debug": {"show_errors": True}}.items():
    app.mount(path, chat_app(lambda r: r.state.chats, tenant=tenant, context=context, **options))


@app.get("/tasks")
async def tasks():
    return len(asyncio.all_tasks())


config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[3]))])
