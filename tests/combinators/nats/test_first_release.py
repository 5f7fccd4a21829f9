"""A durable edge that the first release wrote, which every later one must go on reading.

That release sent `FRAMES` to an edge, and its stream's configuration and messages were saved as
tests/fixtures/edge-1.json. Never write that file again: if this test fails, frames that are waiting
on users' servers are lost.
"""

# ruff: noqa: E402
import json
from pathlib import Path

import pytest

nats = pytest.importorskip("nats")

from frameweave import Batch, End, Start, Text, ToolCall, ToolResult, source
from frameweave.combinators.nats import DurableEdge

FIXTURE = Path(__file__).parents[2] / "fixtures" / "edge-1.json"
FRAMES = [
    Start(id="1", stream_id="s"),
    Text("Łódź\n", "user", id="an id\nthat no header can carry", metadata={"tags": [1]}),
    Batch((Text("inner", id="3.1"),), id="3"),
    ToolCall("add", {"a": 1.5}, id="4", call_id="c"),
    ToolResult("c", {"sum": None}, id="5"),
    End(id="6", stream_id="s"),
]


async def test_waiting_frames_are_read_and_their_ids_are_still_known(url):
    saved = json.loads(FIXTURE.read_bytes())
    async with await nats.connect(url) as client:
        await client.request(
            f"$JS.API.STREAM.CREATE.{saved['stream']['name']}", json.dumps(saved["stream"]).encode()
        )
        for message in saved["messages"]:
            # Only the id: the header that chained the messages is unsafe on newer servers.
            headers = {"Nats-Msg-Id": message["id"]}
            await client.jetstream().publish("old.edge", message["data"].encode(), headers=headers)
    edge, new = DurableEdge(url, "old.edge"), Text("new")
    await (source([*FRAMES[1:3], new]) | edge.sink()).collect()
    assert await edge.source(until_empty=True).collect() == [*FRAMES, new]
