import asyncio
from collections import defaultdict

import anyio
import pytest

from frameweave.combinators import Call, History, source
from frameweave.frames import (
    Abort,
    CallError,
    Cancel,
    Completion,
    Delta,
    Message,
    ModelCall,
    ModelResult,
    Progress,
    Step,
    ToolCall,
    Usage,
    WrongTypeError,
    decode,
    encode,
)
from frameweave.frames.models import INVALID_JSON
from frameweave.harness import Agent, Budget
from frameweave.testing import ScriptedModel
from frameweave.tools import ToolRouter

HI = (Message("user", "hi"),)


async def add(a: int = 0, b: int = 0) -> int:
    return a + b


def shape(history):
    return [(m.role, m.call_id, m.is_error) for m in history.messages]


def assert_valid(messages):
    """Each call's result comes right after it, in order."""
    for place, message in enumerate(messages):
        ids = [call.call_id for call in message.tool_calls]
        assert [m.call_id for m in messages[place + 1 : place + 1 + len(ids)]] == ids


async def test_it_runs_tools_until_the_model_answers():
    first = Completion("Adding.", "a sum", (ToolCall("add", {"a": 1, "b": 2}),), Usage(5, 2))
    model = ScriptedModel([first, ["It is 3.", Usage(9, 3)]])
    request = ModelCall(HI, params={"temperature": 0}, stream_id="s")
    frames = await (source([request]) | Agent(model, [add], system="Be brief.")).collect()

    assert [type(f) for f in frames] == [Delta] * 2 + [Step] * 2 + [Delta] * 3 + [ModelResult]
    assert {(f.call_id, f.stream_id) for f in frames} == {(request.call_id, "s")}
    assert [decode(encode(f)) for f in frames] == frames
    assert frames[-1].value == Completion("It is 3.", usage=Usage(14, 5))
    second = model.calls[1]
    assert [(m.role, m.content, m.reasoning) for m in second.messages] == [
        ("system", "Be brief.", ""),
        ("user", "hi", ""),
        ("assistant", "Adding.", "a sum"),
        ("tool", "3", ""),
    ]
    assert ([t.name for t in second.tools], second.params) == (["add"], {"temperature": 0})


async def test_a_history_carries_on_across_turns():
    model, history = ScriptedModel([ToolCall("add"), "Zero.", "Yes."]), History()
    agent = Agent(model, [add], system="Be brief.")
    await agent.run("Sum?", history=history)
    await agent.run("Sure?", history=history)
    assert [m.content for m in history.messages] == ["Sum?", "", "0", "Zero.", "Sure?", "Yes."]
    assert model.calls[-1].messages[1:] == history.messages[:-1]


async def test_calls_overlap_and_their_results_keep_the_order_of_the_calls():
    second_done = anyio.Event()

    async def slow() -> str:
        await second_done.wait()
        return "slow"

    async def fast() -> str:
        second_done.set()
        return "fast"

    model = ScriptedModel([[ToolCall("slow"), ToolCall("fast")], "ok"])
    await Agent(model, [slow, fast]).run("go")
    assert [m.content for m in model.calls[1].messages[2:]] == ["slow", "fast"]


async def test_every_sort_of_failure_goes_back_to_the_model():
    async def broken() -> None:
        raise OSError("no disk")

    calls = [
        ToolCall("broken"),
        ToolCall("nothing"),
        ToolCall("add", {"a": "one"}),
        ToolCall("add", {INVALID_JSON: '{"a": 1'}),
    ]
    model = ScriptedModel([calls, "Sorry."])
    assert (await Agent(model, [add, broken]).run("go")).content == "Sorry."
    results = model.calls[1].messages[2:]
    codes = ["tool_error", "unknown_tool", "invalid_arguments", "invalid_arguments"]
    assert [m.content.split(":")[0] for m in results] == [f"Error ({code})" for code in codes]
    assert all(m.is_error for m in results)


@pytest.mark.parametrize(
    ("budget", "calls"),
    [(None, 25), (Budget(model_calls=2), 2), (Budget(tokens=25), 3), (Budget(steps=3), 2)],
)
async def test_a_budget_ends_a_model_that_never_answers(budget, calls):
    model, history = ScriptedModel(lambda _: [ToolCall("add"), Usage(9, 1)]), History()
    with pytest.raises(CallError, match="budget_exceeded"):
        await Agent(model, [add], budget=budget).run("go", history=history)
    assert len(model.calls) == calls
    assert len(history.messages) == 1 + 2 * calls
    assert_valid(history.messages)


async def test_the_models_error_is_the_agents():
    with pytest.raises(CallError) as caught:
        await Agent(ScriptedModel([CallError("unavailable", "down", True)])).run("go")
    assert (caught.value.code, caught.value.retryable) == ("unavailable", True)


class Stuck:
    """One tool has finished, one is running and one is queued."""

    def __init__(self, **options):
        self.running, self.cleaned_up, self.ran = anyio.Event(), anyio.Event(), []

        async def work(what: str) -> str:
            self.ran.append(what)
            if what == "b":
                self.running.set()
                try:
                    await anyio.sleep_forever()
                finally:
                    await anyio.lowlevel.checkpoint()
                    self.cleaned_up.set()
            return "done"

        calls = [ToolCall("work", {"what": what}, call_id=what) for what in "abc"]
        self.model = ScriptedModel([calls, "Next."])
        self.agent = Agent(self.model, ToolRouter([work], max_concurrency=1), **options)

    def check(self, history):
        assert self.cleaned_up.is_set()
        assert self.ran == ["a", "b"]
        results = [("tool", "a", False), ("tool", "b", True), ("tool", "c", True)]
        assert shape(history)[2:] == results


@pytest.mark.parametrize("how", ["cancelled", "aborted"])
async def test_an_interrupted_turn_stops_its_tools_and_leaves_a_valid_history(how):
    stuck, history, request = Stuck(), History(HI), ModelCall(HI, stream_id="s")
    async with stuck.agent.open() as conn:
        await conn.send(request)
        while shape(history)[2:3] != [("tool", "a", False)]:
            history.apply(await conn.receive())
        await stuck.running.wait()
        await conn.send(Cancel(request.call_id) if how == "cancelled" else Abort(stream_id="s"))
        assert (await conn.receive()).error.code == how
        await stuck.cleaned_up.wait()
        assert (await conn.call(ModelCall(history.messages))).value.content == "Next."
    stuck.check(history)


async def test_cancelling_the_caller_interrupts_the_turn():
    stuck, history = Stuck(), History()
    tasks = asyncio.all_tasks()
    async with anyio.create_task_group() as group:
        group.start_soon(lambda: stuck.agent.run("go", history=history))
        await stuck.running.wait()
        await anyio.wait_all_tasks_blocked()
        group.cancel_scope.cancel()
    stuck.check(history)
    assert asyncio.all_tasks() == tasks


@pytest.mark.parametrize("frames", range(1, 12))
async def test_the_history_is_valid_wherever_the_turn_is_cut(frames):
    step = ["One moment.", ToolCall("add", call_id="x"), ToolCall("add", call_id="y")]
    history, request, seen = History(HI), ModelCall(HI), []
    async with Agent(ScriptedModel([step, step, "All done now."]), [add]).open() as conn:

        def note(frame):
            history.apply(frame)
            seen.append(frame)
            if len(seen) == frames:
                conn.cancel(request.call_id)

        assert (await conn.call(request, on_progress=note)).error.code == "cancelled"
    assert len(seen) == frames
    assert_valid(history.messages)


async def test_a_scan_shows_where_a_turn_is():
    stuck = Stuck()
    async with stuck.agent.open() as conn:
        await conn.send(ModelCall(HI))
        await stuck.running.wait()
        states = {node.name.rpartition("/")[2]: node.state for node in conn.scan().nodes}
    assert (states["think"], states["act"]) == ("success", "running")


async def test_conversations_that_get_the_same_call_id_do_not_mix():
    both, waiting = anyio.Event(), []

    async def echo(text: str) -> str:
        waiting.append(text)
        if len(waiting) == 2:
            both.set()
        await both.wait()
        return text

    def reply(request):
        last = request.messages[-1]
        call = ToolCall("echo", {"text": last.content}, call_id="call_0")
        return last.content if last.role == "tool" else call

    calls = [ModelCall((Message("user", who),), stream_id=who) for who in ("ann", "bob")]
    histories = defaultdict(History)
    for frame in await (source(calls) | Agent(ScriptedModel(reply), [echo])).collect():
        histories[frame.stream_id].apply(frame)
    assert {who: h.messages[-1].content for who, h in histories.items()} == {
        "ann": "ann",
        "bob": "bob",
    }


async def test_a_tools_progress_is_passed_on_but_not_its_own_models_words():
    async def chatty(call: Call) -> str:
        await call.emit(Delta("", "inner"))
        await call.emit(Step("", Message("assistant", "inner")))
        await call.progress("half")
        return "ok"

    frames = []
    model = ScriptedModel([ToolCall("chatty", call_id="c"), "Done."])
    await Agent(model, [chatty]).run("go", on_progress=frames.append)
    assert [type(f) for f in frames] == [Step, Progress, Step, Delta]
    assert frames[1].metadata == {"tool_call_id": "c"}


async def test_a_long_result_is_cut_and_says_so():
    model = ScriptedModel([[ToolCall("say", {"n": 10}), ToolCall("say", {"n": 11})], "ok"])

    async def say(n: int) -> str:
        return "x" * n

    await Agent(model, [say], max_result=10).run("go")
    whole, cut = (m.content for m in model.calls[1].messages[2:])
    assert (whole, cut) == ("x" * 10, "x" * 10 + "\n[1 more characters were left out]")


async def test_a_tool_is_forced_once_and_none_holds_throughout():
    for choice, then, result in ("add", "auto", "0"), ("none", "none", "Error"):
        model = ScriptedModel([ToolCall("add"), "ok"])
        await (source([ModelCall(HI, tool_choice=choice)]) | Agent(model, [add])).collect()
        assert [call.tool_choice for call in model.calls] == [choice, then]
        assert model.calls[1].messages[-1].content.startswith(result)


async def test_a_paused_turn_is_sent_back():
    model = ScriptedModel([Completion("Searching", finish_reason="pause_turn"), "Found."])
    assert (await Agent(model).run("go")).content == "Found."
    assert model.calls[1].messages[-1].content == "Searching"


async def test_mistakes_are_named():
    with pytest.raises(WrongTypeError, match="load_model"):
        Agent("some-model")
    async with Agent(ScriptedModel([])).open() as conn:
        foreign = ModelCall(HI, ToolRouter([add]).describe().tools)
        for request in foreign, ModelCall(()):
            assert (await conn.call(request)).error.code == "invalid_arguments"


@pytest.mark.parametrize("option", ["history", "on_progress", "approve"])
async def test_run_refuses_an_option_of_the_wrong_type_before_calling_the_model(option):
    model = ScriptedModel(["Hello."])
    with pytest.raises(WrongTypeError, match=option):
        await Agent(model).run("hi", **{option: []})
    assert not model.calls


@pytest.mark.parametrize("budget", [0, 5, {"tokens": 5}])
def test_a_budget_of_another_type_is_refused(budget):
    with pytest.raises(TypeError, match="budget must be like"):
        Agent(ScriptedModel([]), budget=budget)
