"""Stored conversations behind a real server, whose clients hang up, come back, approve and stop."""

import asyncio
import json
import socket
from collections import Counter
from contextlib import asynccontextmanager, suppress

import httpx2
import uvicorn

from frameweave import Call, ToolCall
from frameweave.harness import Agent, Conversations, FunctionModel
from frameweave.harness.asgi import chat_app
from frameweave.tools import ToolRouter, tool

from .parts import STALL, misbehave, require


def make_agent(rng, visits):
    """`visits` counts each conversation's approvals and payments, while its client is there."""

    @tool(approval=True)
    async def pay(call: Call) -> str:
        """Must run once for each approval at most."""
        visits.get(call.request.stream_id, Counter())["paid"] += 1
        await misbehave(rng)
        return "paid"

    async def answer(call):
        await misbehave(rng)
        if call.messages[-1].role == "user" and rng.random() < 0.5:
            yield ToolCall("pay")
            return
        for word in ("for ", call.stream_id):
            yield word
            await asyncio.sleep(rng.random() / 20)

    return Agent(FunctionModel(answer, timeout=STALL), ToolRouter([pay], timeout=STALL))


@asynccontextmanager
async def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_keep_alive=60))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with asyncio.TaskGroup() as group:
            group.create_task(server.serve([listener]))
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.should_exit = True


@asynccontextmanager
async def web_app(rng, counts, store):
    """Yields `visit(name)`, which takes a new conversation through a few turns."""
    visits = {}
    async with (
        Conversations(make_agent(rng, visits), store, retention=120).open() as chats,
        serving(chat_app(chats, tenant=lambda _: "soak")) as url,
        httpx2.AsyncClient(base_url=url, timeout=None, trust_env=False) as http,
    ):
        yield Visitors(rng, counts, visits, chats, http).visit


class Visitors:
    def __init__(self, rng, counts, visits, chats, http):
        self.rng, self.counts, self.visits, self.chats, self.http = rng, counts, visits, chats, http

    async def visit(self, name):
        tally = self.visits[name] = Counter()
        try:
            turns = self.rng.randint(1, 3)
            for number in range(turns):
                await self._turn(name, f"m{number}", tally)
            messages = await self.chats.get(name, tenant="soak").messages()
            require(sum(m.role == "user" for m in messages) == turns, "not one copy of a message")
        finally:
            del self.visits[name]

    async def _turn(self, name, message_id, tally):
        message = {"id": message_id, "role": "user", "content": "Pay, please."}
        body = {"threadId": name, "runId": message_id, "messages": [message]}
        events = await self._post_until_ended(body)
        if asked := events[-1].get("outcome", {}).get("interrupts"):
            approved = self.rng.random() < 0.7
            tally["approved"] += approved
            answer = {"interruptId": asked[0]["id"], "status": "resolved"}
            resume = [answer | {"payload": {"approved": approved}}]
            events = await self._post_until_ended(body | {"resume": resume})
        require(tally["paid"] <= tally["approved"], "a tool ran twice, or without its approval")
        turn = await self.chats.get(name, tenant="soak").turn()
        require(turn.status in ("done", "failed", "interrupted"), f"a turn is still {turn.status}")
        text = "".join(e["delta"] for e in events if e["type"] == "TEXT_MESSAGE_CONTENT")
        if turn.status == "done":
            require(text == turn.content == f"for {name}", f"a client was sent {text!r}")
        self.counts[f"web turns: {turn.status}"] += 1

    async def _post_until_ended(self, body):
        """The events of the first attempt at which the client does not hang up."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.rng.choice([self.rng.random() / 5, None])):
                    reply = await self.http.post("/ag-ui", json=body)
                    break
            self.counts["hang-ups"] += 1
            if self.rng.random() < 0.1:
                await self.http.post(f"/ag-ui/{body['threadId']}/stop")
        if reply.status_code == 409 and "resume" in body:  # The turn was stopped first.
            return []
        require(reply.status_code == 200, f"a request was refused: {reply.text}")
        return [json.loads(line[6:]) for line in reply.text.splitlines() if line[:6] == "data: "]
