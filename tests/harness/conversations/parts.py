"""An agent whose behaviour each message spells out, and tools that the tests can hold up."""

import asyncio
import os
from contextlib import contextmanager

import pytest

from frameweave import Call, CallError, Delta, Step, ToolCall
from frameweave.harness import Agent, Conversations, FunctionModel, Withdrawn
from frameweave.tools import tool

FULL = bool(os.environ.get("FRAMEWEAVE_FULL_PROOFS"))


class Gate:
    """Holds up whoever passes it, until it is opened."""

    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()

    async def wait(self):
        self.reached.set()
        await self.opened.wait()


class Shop:
    """A message such as "lookup refund" has the model call those tools, then repeat their results.

    "slowly" streams two words and waits at `gate`. Any other message is echoed.
    """

    def __init__(self):
        self.ran, self.requests, self.gate = [], [], Gate()

        @tool(idempotent=True)
        async def lookup(call: Call) -> str:
            self.ran.append("lookup")
            return f"order of {call.context}"

        @tool(approval=True)
        async def refund() -> str:
            self.ran.append("refund")
            return "refunded"

        @tool(approval=True)
        async def wire() -> str:
            self.ran.append("wire")
            return "wired"

        @tool
        async def ship() -> str:
            self.ran.append("ship")
            await self.gate.wait()
            return "shipped"

        @tool(idempotent=True)
        async def track(call: Call) -> str:
            self.ran.append(call.request.metadata["idempotency_key"])
            await self.gate.wait()
            return "tracked"

        self.tools = {each.name: each for each in (lookup, refund, wire, ship, track)}

    async def model(self, request):
        self.requests.append(request)
        last = request.messages[-1]
        if last.role == "tool":
            start = max(n for n, message in enumerate(request.messages) if message.tool_calls)
            yield " | ".join(message.content for message in request.messages[start + 1 :])
        elif set(names := last.content.split()) & set(self.tools):
            for number, name in enumerate(names):
                yield ToolCall(name, {}, call_id=f"call{number}")
        elif last.content == "slowly":
            yield "one "
            yield "two "
            await self.gate.wait()
            yield "three"
        else:
            yield f"you said {last.content}"

    def agent(self, tools=None, **options):
        tools = list(self.tools.values()) if tools is None else tools
        return Agent(FunctionModel(self.model), tools, **options)

    def open(self, store, tools=None, **options):
        """Each stands for a process: they share nothing but the store."""
        return Conversations(self.agent(tools), store, **options).open()

    async def abandon(self, store, message, **options):
        """Leave the conversation "c" as a process that stops at the gate does."""
        async with self.open(store, **options) as chats:
            await chats.get("c").send(message, id="m", wait=False)
            await self.gate.reached.wait()
        self.gate.opened.set()


def answering(turn, answer=True):
    return {call.call_id: answer for call in turn.approvals}


async def said(chat):
    return [message.content for message in await chat.messages()]


async def followed(chat, **options):
    return [frame async for frame in chat.follow(**options)]


def screen(frames):
    """The text of each message, as a client would draw it from the deltas alone."""
    texts = {}
    for frame in frames:
        if isinstance(frame, Delta):
            key = frame.metadata["message_id"]
            texts[key] = texts.get(key, "") + frame.text
        elif isinstance(frame, Withdrawn):
            texts.pop(frame.message_id, None)
    return texts


def answers(frames):
    """What `screen` should give, from the whole messages."""
    steps = [frame for frame in frames if isinstance(frame, Step)]
    return {
        step.id: step.message.content
        for step in steps
        if step.message.role == "assistant" and step.message.content
    }


@contextmanager
def refused(code):
    with pytest.raises(CallError) as raised:
        yield
    assert raised.value.code == code


async def eventually(condition):
    async with asyncio.timeout(30):
        while not await condition():  # noqa: ASYNC110 - the store sends no event
            await asyncio.sleep(0.01)
