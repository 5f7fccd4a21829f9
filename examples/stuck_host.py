"""A busy support desk with a planted stall, to try the live page on. It needs no key or network.

    python examples/stuck_host.py
    frameweave scan --attach desk.sock --web

Eight customers chat with an agent, and a thousand feeds tick along. From its second turn, chat-3
waits in `load_order` for a lock that is never released, and one feed hangs in `translate`.
"""

import random
import sys
from contextlib import suppress
from functools import partial
from itertools import count

import anyio

from frameweave import Message, ModelCall, Text, ToolCall, map_async, scan_socket, source
from frameweave.harness import Agent, FunctionModel

CHATS, FEEDS = 8, 1000
LOCKED_ORDER, GARBLED_FEED = 302, 417


async def pause(seconds):
    await anyio.sleep(seconds * random.uniform(0.5, 1.5))


async def support_model(request):
    """Stands for a model: it calls two tools, and then streams an answer."""
    last = request.messages[-1]
    await pause(1)
    if last.role == "user":
        yield ToolCall("load_order", {"order": int(last.content)})
        yield ToolCall("ask_policy", {"question": "May this be refunded?"})
        return
    for word in ["Your", "refund", "is", "on", "its", "way."]:
        await pause(0.3)
        yield f"{word} "


async def policy_model(request):
    await pause(2)
    return "Yes, within thirty days."


async def load_order(order: int) -> str:
    """Look up an order."""
    if order == LOCKED_ORDER:
        await anyio.Event().wait()  # The planted stall.
    await pause(1.5)
    return "Delivered on Monday."


expert = Agent(FunctionModel(policy_model), name="expert")


async def ask_policy(question: str) -> str:
    """Ask the policy expert."""
    async with expert.open() as conn:
        return (await conn.call(ModelCall((Message("user", question),)))).unwrap().content


async def chat(conn, customer):
    for turn in count(1):
        await pause(1)
        question = Message("user", str(customer * 100 + turn))
        await conn.call(ModelCall((question,), stream_id=f"chat-{customer}"))


async def headlines(feed):
    while True:
        yield Text(str(feed))
        await pause(4)


async def translate(frame):
    if frame.text == str(GARBLED_FEED):
        await anyio.Event().wait()  # The other planted stall.
    return frame


async def follow(scans, feed):
    flow = source(partial(headlines, feed), name="headlines") | map_async(translate)
    async with flow.stream() as out:
        with scans.show(out, name=f"feed-{feed}"):
            async for _ in out:
                pass


async def main(path):
    agent = Agent(FunctionModel(support_model), [load_order, ask_policy], name="support")
    async with scan_socket(path) as scans, agent.open() as conn, anyio.create_task_group() as tasks:
        scans.show(conn, name="desk")
        for customer in range(1, CHATS + 1):
            tasks.start_soon(chat, conn, customer)
        for feed in range(1, FEEDS + 1):
            tasks.start_soon(follow, scans, feed)
        print(f"Now run: frameweave scan --attach {path} --web", flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        anyio.run(main, sys.argv[1] if len(sys.argv) > 1 else "desk.sock")
