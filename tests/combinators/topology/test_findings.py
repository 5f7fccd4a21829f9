import time

import anyio
import pytest

import frameweave as fw
from frameweave.combinators import Detail
from frameweave.frames import Capabilities, ToolSpec, UsageError, WrongTypeError
from tests.clocks import rest

from .parts import Forwarding, Hanging, found, message, read, states, texts


async def test_drops_on_an_edge_and_in_a_channel():
    sender, receiver = fw.channel(1, overflow="drop_oldest")
    for _ in range(4):
        await sender.send(fw.Text("a"))
    lossy = texts(10) | fw.buffer(2, overflow="drop_newest")
    async with fw.run(lossy, fw.source(receiver)) as (out, _):
        await rest()
        topology = out.scan()
    assert found(topology, "drops") == [("source",), ("reader", "buffer")]
    assert "3 frames" in topology.findings[0].message
    assert "8 frames" in topology.findings[1].message
    assert sum(edge.dropped for edge in topology.edges) == 8


async def test_open_turns_until_they_end():
    sender, receiver = fw.channel()
    flow = fw.join([fw.source(receiver) | fw.replace_dialog_meta(0, 1)], whole_turns=True)
    async with flow.stream() as out:
        await sender.send(fw.Start(stream_id="secret"))
        await rest()
        assert found(out.scan(), "open_turns") == [("replace_dialog_meta",), ("join",)]
        assert "secret" not in out.scan().to_json()
        await sender.send(fw.End(stream_id="secret"))
        await rest()
        assert out.scan().findings == ()


async def test_pending_calls_with_their_age_and_a_queue_behind_them():
    async with Hanging(name="tools", max_concurrency=2, timeout=60).open() as conn:
        assert conn.scan().findings == ()
        await conn.send(fw.ToolCall("secret", {"secret": "secret"}))
        await anyio.sleep(7)
        assert [finding.kind for finding in conn.scan().findings] == ["pending_calls"]
        for _ in range(2):
            await conn.send(fw.ToolCall("secret"))
        topology = conn.scan()
    assert message(topology, "pending_calls").endswith(
        "3 pending calls (1 not yet started), and the oldest came 7.0 s ago. "
        "It times out in 53.0 s."
    )
    assert (topology.nodes[1].pending, topology.nodes[1].age) == (3, pytest.approx(7))
    assert found(topology, "bottleneck") == [("tools",)]
    assert "secret" not in topology.to_json()


async def test_the_oldest_call_is_named_only_by_a_tool_that_is_offered():
    class Offering(Hanging):
        def describe(self, state=None):
            return Capabilities(self.name, (), tools=(ToolSpec("dig", "", {}),))

    class Broken(Hanging):
        def describe(self, state=None):
            raise OSError

    async def scan_after(duplex, name):
        async with duplex(max_concurrency=1).open() as conn:
            await conn.send(fw.ToolCall(name, {"secret": "secret"}))
            await conn.send(fw.ToolCall("secret"))
            await anyio.sleep(7)
            topology = conn.scan()
        assert "secret" not in topology.to_json()
        return topology

    topology = await scan_after(Offering, "dig")
    assert "the oldest came to 'dig' 7.0 s ago" in message(topology, "pending_calls")
    assert "a call to 'dig' unanswered" in message(topology, "bottleneck")
    for duplex in Offering, Broken:
        assert "a call unanswered" in message(await scan_after(duplex, "secret"), "bottleneck")


async def test_pending_calls_are_listed_before_those_that_wait_for_them():
    async with Forwarding(name="outer", uses=[Hanging(name="inner")]).open() as conn:
        await conn.send(fw.ToolCall("dig"))
        await anyio.sleep(7)
        assert found(conn.scan(), "pending_calls") == [("inner",), ("outer",)]


async def test_a_caller_that_leaves_replies_unread():
    class Chatty(fw.Duplex):
        async def handle(self, request, call):
            while True:
                await call.progress()

    async with Chatty().open() as conn:
        await conn.send(fw.ToolCall("a"))
        await rest()
        assert found(conn.scan(), "bottleneck") == [("caller",)]


def block(frame):
    time.sleep(0.12)
    return frame


async def block_in_a_task(frame):
    return block(frame)


class Blocking(fw.Duplex):
    async def handle(self, request, call):
        block(request)


@pytest.mark.parametrize(
    "stage",
    [
        fw.transform(block, name="culprit"),
        fw.map_async(block_in_a_task, name="culprit"),
        fw.map_async(block_in_a_task, 2, name="culprit"),
        Blocking(name="culprit"),
    ],
)
async def test_blocking_the_loop_is_reported_afterwards(stage):
    flow = fw.source([fw.ToolCall("a")]) | fw.tap(id) | stage | fw.keep(bool)
    async with flow.stream() as out:
        await read(out)
        assert ("culprit",) in found(out.scan(), "blocking")
        assert not found(out.scan(), "bottleneck")


async def test_a_rare_block_in_a_fast_chain_names_the_candidates():
    def rarely(frame):
        return block(frame) if frame.text == "secret 15000" else frame

    async with (texts(20_000) | fw.keep(bool) | fw.transform(rarely)).stream() as out:
        await read(out)
        assert any("rarely" in nodes for nodes in found(out.scan(), "blocking"))


async def test_a_failure_gives_its_type_but_not_its_message():
    async with (texts(1) | fw.transform(lambda f: int(f.text), name="parse")).stream() as out:
        await rest()
        topology = out.scan()
    assert states(topology)["parse"] == "failed"
    assert "ValueError" in message(topology, "failed")
    assert "secret" not in topology.to_json()


async def test_a_faulty_list_of_details_does_not_break_the_scan():
    class Faulty(fw.Duplex):
        async def handle(self, request, call):
            call.show(lambda: [Detail("a", "leaf", "idle"), Detail("b", "leaf", "idle", parent=7)])

    async with Faulty().open() as conn:
        await conn.call(fw.ToolCall("a"))
        assert list(states(conn.scan())) == ["caller", "duplex", "a"]
        assert "IndexError" in message(conn.scan(), "failed")


async def test_a_static_scan_runs_nothing():
    flow = fw.source(fw.Text("a") for _ in range(2)) | fw.stamp()
    assert states(fw.scan(flow)) == dict.fromkeys(["source", "stamp", "reader"], "ready")
    assert len(await flow.collect()) == 2


def test_a_static_scan_shows_used_duplexes():
    outer = Forwarding(name="outer", uses=[Hanging(name="inner")])
    assert list(states(fw.scan(outer))) == ["caller", "outer", "inner"]
    assert list(states(fw.scan(texts(1) | outer))) == ["texts", "outer", "inner", "reader"]


def test_an_unread_branch():
    a, b, c = fw.tee(texts(1), 3)
    assert "branch 1 of 'tee'" in message(fw.scan(a, c), "unread_branch")
    assert fw.scan(a, b, c).findings == ()


STAMPED = texts(1) | fw.stamp()


@pytest.mark.parametrize(
    ("flow", "futile"),
    [
        (STAMPED | fw.deduplicate(), True),
        (STAMPED | fw.keep(bool) | fw.buffer() | fw.deduplicate(), True),
        (fw.join([b | fw.stamp() for b in fw.tee(texts(1))]) | fw.deduplicate(), True),
        (fw.join(fw.tee(STAMPED)) | fw.deduplicate(), False),
        (fw.join([STAMPED, texts(1)]) | fw.deduplicate(), False),
        (STAMPED | fw.transform(lambda f: [f, f]) | fw.deduplicate(), False),
        (STAMPED | fw.deduplicate(key=str), False),
        (texts(1) | fw.deduplicate() | fw.stamp(), False),
    ],
)
def test_stamp_before_deduplicate(flow, futile):
    assert bool(found(fw.scan(flow), "stamp_before_deduplicate")) == futile


@pytest.mark.parametrize(
    ("back", "within", "fills"),
    [("block", "block", True), ("fail", "block", False), ("block", "drop_oldest", False)],
)
def test_a_cycle_that_can_fill_up(back, within, fills):
    sender, receiver = fw.channel(overflow=back)
    flow = fw.source(receiver) | fw.buffer(overflow=within) | fw.feedback(sender, when=fw.Text)
    assert found(fw.scan(flow), "cycle") == [("feedback", "source", "buffer")] * fills


def test_bad_arguments():
    with pytest.raises(UsageError, match="at least one flow"):
        fw.scan()
    with pytest.raises(WrongTypeError, match="put a source in front"):
        fw.scan(fw.stamp())
