import asyncio
from dataclasses import dataclass, field, make_dataclass

import anyio
import msgspec
import pytest

from frameweave.combinators import source
from frameweave.frames import (
    CallError,
    Delta,
    Describe,
    Progress,
    Tick,
    ToolCall,
    ToolResult,
    Transition,
    UsageError,
    WrongTypeError,
)
from frameweave.harness import bt
from frameweave.harness.bt.validation import MAX_DEPTH, MAX_NODES
from frameweave.tools import ToolRouter
from tests.harness.parts import Board, Job, Replies, note, until_reply


@dataclass
class Sum:
    a: int
    b: int = 1
    total: int = 0
    seen: list[int] = field(default_factory=list)


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    if a < 0:
        raise CallError("negative", "a is negative")
    return a + b


def adder(**options):
    call = bt.CallTool(ToolRouter([add]), "add", lambda s: {"a": s.a, "b": s.b}, into="total")
    root = bt.Sequence(call, bt.Action(lambda s: s.seen.append(s.total), name="keep"))
    return bt.BehaviourTree(
        root, blackboard=Sum, inputs=["b"], name="sum", result=lambda s: s.seen, **options
    )


async def test_each_call_has_its_own_blackboard():
    async with adder().open() as conn:
        calls = (conn.call(ToolCall("sum", {"a": a})) for a in range(100))
        assert [reply.value for reply in await asyncio.gather(*calls)] == [
            [a + 1] for a in range(100)
        ]


@pytest.mark.parametrize(
    ("request_", "code", "message"),
    [
        (ToolCall("sum", {}), "invalid_arguments", "missing required field `a`"),
        (ToolCall("sum", {"a": "x"}), "invalid_arguments", "Expected `int`"),
        (ToolCall("sum", {"a": 1, "total": 9}), "invalid_arguments", "unknown field `total`"),
        (ToolCall("product", {"a": 1}), "unknown_tool", "'sum'"),
        (ToolCall("sum", {"a": -1}), "negative", "a is negative"),
    ],
)
async def test_errors_are_replies(request_, code, message):
    async with adder().open() as conn:
        error = (await conn.call(request_)).error
    assert error.code == code
    assert message in error.message


async def test_the_schema_holds_only_the_inputs():
    async with adder(description="Adds.").open() as conn:
        (spec,) = (await conn.call(Describe())).unwrap().tools
    assert (spec.name, spec.description) == ("sum", "Adds.")
    assert spec.parameters == {
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
        "required": ["a"],
        "additionalProperties": False,
    }


class Client:
    pass


async def test_inputs_take_a_tools_types_and_a_local_callers_objects():
    pydantic = pytest.importorskip("pydantic")
    order = pydantic.create_model("Order", cents=(int, ...))
    board = make_dataclass("Board", [("order", order), ("client", Client)])
    tree = bt.BehaviourTree(
        bt.Action(lambda _: None), blackboard=board, name="t", result=lambda b: (b.order, b.client)
    )
    assert tree.describe().tools[0].parameters["properties"]["order"]["required"] == ["cents"]
    client = Client()
    async with tree.open() as conn:
        for given in {"cents": 5}, order(cents=5):
            reply = await conn.call(ToolCall("t", {"order": given, "client": client}))
            assert reply.unwrap() == (order(cents=5), client)
        reply = await conn.call(ToolCall("t", {"order": {"cents": 5}, "client": "text"}))
    assert reply.error.code == "invalid_arguments"


async def test_transitions_are_frames_of_the_call():
    request = ToolCall("sum", {"a": 1, "b": 2}, stream_id="s")
    *transitions, reply = await (source([request]) | adder()).collect()
    assert [(frame.node, frame.state) for frame in transitions] == [
        ("sequence/add", "running"),
        ("sequence", "running"),
        ("sequence/add", "success"),
        ("sequence/keep", "success"),
        ("sequence", "success"),
    ]
    assert {(type(f), f.call_id, f.stream_id) for f in transitions} == {
        (Transition, request.call_id, "s")
    }
    assert (type(reply), reply.value) == (ToolResult, [3])
    assert len(await (source([request]) | adder(transitions=False)).collect()) == 1


async def test_a_scan_shows_each_nodes_state():
    job = Job("job")
    tree = bt.BehaviourTree(bt.Sequence(note("a"), job, note("a")), blackboard=Board, name="t")
    async with tree.open() as conn:
        await conn.send(ToolCall("t"))
        await job.began.wait()
        topology = conn.scan()
    states = {node.name.partition("sequence")[2]: node.state for node in topology.nodes}
    assert [states[name] for name in ("/a", "/job", "/a#2")] == ["success", "running", "idle"]


async def test_in_manual_mode_only_a_tick_advances():
    board = Board()
    root = bt.Repeat(bt.Action(lambda _: board.log.append("x")), times=3)
    tree = bt.BehaviourTree(root, manual=True, transitions=False)
    async with tree.open() as conn:
        await conn.send(ToolCall(tree.name, stream_id="mine"))
        for done in range(3):
            await conn.send(Tick(stream_id="another"))
            for _ in range(50):
                await asyncio.sleep(0)
            assert len(board.log) == done
            await conn.send(Tick(stream_id="mine"))
        assert (await until_reply(conn))[-1].error is None
    with pytest.raises(UsageError, match="Tick"):
        await tree.run()


async def test_a_cancelled_call_halts_the_tree():
    job, board = Job("job"), Board()
    tree = bt.BehaviourTree(bt.Subtree(job, blackboard=lambda _: board), transitions=False)
    request = ToolCall(tree.name)
    async with tree.open() as conn:
        await conn.send(request)
        await job.began.wait()
        conn.cancel(request.call_id)
        assert (await until_reply(conn))[-1].error.code == "cancelled"
    assert board.log == ["job starts", "job is cancelled", "job has cleaned up"]


async def test_a_models_deltas_and_an_actions_progress_reach_the_trees_caller():
    async def report(board, run):
        await run.emit(Progress(run.call_id, board.value.content))

    root = bt.Sequence(bt.CallModel(Replies("hi"), lambda _: "?", into="value"), bt.Action(report))
    tree = bt.BehaviourTree(root, blackboard=Board, transitions=False)
    request = ToolCall(tree.name)
    delta, progress, _ = await (source([request]) | tree).collect()
    assert (type(delta), delta.text, delta.call_id) == (Delta, "hi", request.call_id)
    assert (type(progress), progress.message) == (Progress, "hi")


@pytest.mark.parametrize(
    ("budget", "calls", "message"),
    [
        (bt.Budget(steps=4), 4, "4 steps"),
        (bt.Budget(model_calls=2), 2, "2 model calls"),
        (bt.Budget(model_calls=0), 0, "0 model calls"),
        (bt.Budget(tokens=25), 3, "25 tokens"),
        (bt.Budget(tokens=30), 3, "30 tokens"),
    ],
)
async def test_a_budget_ends_the_run_and_no_retry_gets_round_it(budget, calls, message):
    model = Replies("again")
    root = bt.Retry(bt.Repeat(bt.CallModel(model, lambda _: "?")), attempts=None)
    outcome = await bt.BehaviourTree(root, budget=budget).run()
    assert (outcome.error.code, len(model.requests)) == ("budget_exceeded", calls)
    assert message in outcome.error.message
    assert (outcome.spent.model_calls, outcome.spent.tokens) == (calls, calls * 10)


async def test_a_budget_holds_even_if_an_action_swallows_its_error():
    model = Replies("again")

    async def stubborn(board, run):
        with pytest.raises(CallError, match="budget_exceeded"):
            await run.call(model, bt.CallModel(model, str).request(board))
        await anyio.sleep_forever()

    tree = bt.BehaviourTree(bt.Action(stubborn), uses=[model], budget=bt.Budget(model_calls=0))
    assert (await tree.run()).error.code == "budget_exceeded"


async def test_a_subtree_has_its_own_blackboard_and_brings_its_duplexes():
    inner = bt.Subtree(
        adder(),
        blackboard=lambda board: Sum(len(board.log), 10),
        output=lambda board, inner: board.log.append(inner.seen),
    )
    outcome = await bt.BehaviourTree(bt.Repeat(inner, times=2), blackboard=Board).run()
    assert outcome.board.log == [[10], [11]]


async def test_a_blackboard_of_the_wrong_type_is_refused():
    with pytest.raises(WrongTypeError, match="Sum, not Board"):
        await adder().run(Board())


class Frozen(msgspec.Struct, frozen=True):
    value: int = 0


def nested(depth):
    node = note("leaf")
    for _ in range(depth - 1):
        node = bt.Inverter(node)
    return node


ROUTER = ToolRouter([add])


@pytest.mark.parametrize(
    ("root", "options", "error"),
    [
        (bt.Selector(bt.Sequence()), {}, "selector/sequence has no children"),
        (bt.Parallel(note("a"), successes=2), {}, "successes=2, but only 1"),
        (bt.CallTool(ROUTER, "ad"), {}, "did you mean 'add'?"),
        (bt.CallTool(ROUTER, "add", into="valu"), {"blackboard": Board}, "did you mean 'value'?"),
        (bt.CallTool(ROUTER, "add", into="value"), {"blackboard": Frozen}, "is frozen"),
        (bt.CallModel(ROUTER, str), {}, "takes no ModelCall"),
        (bt.Subtree(adder()), {"blackboard": Board}, "needs a blackboard of type Sum"),
        (note("a"), {"blackboard": Board, "inputs": ["x"]}, "inputs names 'x'"),
        (nested(MAX_DEPTH + 1), {}, "more than 64 levels"),
        (bt.Sequence(*[note("a")] * MAX_NODES), {}, "more than 10000 nodes"),
    ],
)
async def test_an_invalid_tree_says_why_and_does_not_run(root, options, error):
    tree = bt.BehaviourTree(root, **options)
    assert not tree.valid
    assert error in tree.errors[0]
    with pytest.raises(UsageError):
        await tree.run()
    async with tree.open() as conn:
        assert error in (await conn.call(ToolCall(tree.name))).error.message


async def test_the_deepest_and_largest_trees_run():
    assert not (await bt.BehaviourTree(nested(MAX_DEPTH), blackboard=Board).run()).ok
    widest = bt.Sequence(*[note("a")] * (MAX_NODES - 1))
    assert (await bt.BehaviourTree(widest, blackboard=Board).run()).ok


async def wait(board):
    await anyio.sleep_forever()


@pytest.mark.parametrize(
    ("root", "warning"),
    [
        (bt.Sequence(bt.Action(wait), note("b"), reactive=True), "'wait' starts again"),
        (bt.Timeout(bt.Sequence(bt.Repeat(note("a")), note("b")), 1), "never gets past 'repeat'"),
        (bt.Retry(note("a"), attempts=None), "retry may never end"),
    ],
)
def test_a_doubtful_tree_is_valid_with_a_warning(root, warning):
    tree = bt.BehaviourTree(root)
    assert tree.valid
    (only,) = tree.warnings
    assert warning in only
    assert adder().warnings == ()


async def test_the_trees_timeout_ends_a_direct_run_after_its_clean_up():
    async def stuck(board):
        try:
            await anyio.sleep_forever()
        finally:
            await anyio.lowlevel.checkpoint()
            board.cleaned = True

    outcome = await bt.BehaviourTree(bt.Action(stuck), timeout=0.2).run()
    assert outcome.error.code == "timeout"
    assert outcome.board.cleaned


async def test_the_trees_timeout_ends_a_loop_that_never_waits():
    forever = bt.Retry(bt.Action(lambda board: False), attempts=None)
    assert (await bt.BehaviourTree(forever, timeout=0.01).run()).error.code == "timeout"
