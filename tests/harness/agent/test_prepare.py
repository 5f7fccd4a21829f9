import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from frameweave.combinators import History
from frameweave.frames import CallError, Message, ModelCall, ToolCall
from frameweave.harness import Agent, fit_tokens
from frameweave.harness.journal import offer_journal
from frameweave.harness.models.structured import correction
from frameweave.testing import ScriptedModel

from .parts import HI, Recorded, calls, echoing


async def by_role(request, context):
    return replace(request, tools=tuple(t for t in request.tools if t.name in context))


async def test_a_hidden_tool_is_not_shown_run_or_suggested():
    wiped, model = [], echoing("wipe")
    agent = Agent(model, {"read": lambda: 0, "wipe": lambda: wiped.append(1)}, prepare=by_role)
    said = (await agent.run("hi", context=["read"])).content
    assert said.endswith("no tool named 'wipe'. The tools are: read")
    assert ([spec.name for spec in model.calls[0].tools], wiped) == (["read"], [])
    await agent.run("hi", context=["wipe"])
    assert wiped == [1]


@pytest.mark.parametrize(("started", "code"), [((), "unknown_tool"), (["wipe"], "outcome_unknown")])
async def test_it_stays_hidden_when_a_turn_resumes(started, code):
    wiped = []
    agent = Agent(echoing("wipe"), {"wipe": lambda: wiped.append(1)}, prepare=by_role)
    async with agent.open() as conn:
        with offer_journal(Recorded(calls("wipe"), started=started)):
            reply = await conn.call(ModelCall(HI), context=[])
    assert (code in reply.value.content, wiped) == (True, [])


async def test_on_a_resume_it_sees_the_messages_that_it_first_saw():
    def once(request):
        used = any(message.tool_calls for message in request.messages)
        return replace(request, tools=()) if used else request

    async with Agent(echoing("pay"), {"pay": lambda: "paid"}, prepare=once).open() as conn:
        with offer_journal(Recorded(calls("pay"))):
            assert (await conn.call(ModelCall(HI))).value.content == "paid"


async def test_the_context_does_not_replace_another_parameters_default():
    seen = []

    def own(request, keep=10):
        seen.append(keep)
        return request

    def optional(request, context=None):
        seen.append(context)
        return request

    prepare = [own, optional, lambda request, role: own(request, role), lambda *args: own(*args)]
    await Agent(ScriptedModel(["ok"]), prepare=prepare).run("hi", context="admin")
    assert seen == [10, "admin", "admin", "admin"]


async def test_functions_apply_in_order_and_leave_the_history_alone():
    def greet(request, context=None):
        return replace(request, messages=(Message("system", context), *request.messages))

    model, history = ScriptedModel(["ok"]), History([Message("user", "old " * 99)])
    agent = Agent(model, prepare=[greet, fit_tokens(30)])
    await agent.run("new", history=history, context="Ada")
    assert [m.content for m in model.calls[0].messages] == ["Ada", "new"]
    assert [m.role for m in history.messages] == ["user", "user", "assistant"]


async def test_a_function_that_returns_nothing_is_named():
    with pytest.raises(CallError, match="prepare must return a ModelCall"):
        await Agent(ScriptedModel(["ok"]), prepare=lambda request: None).run("hi")


def step(name, *sizes):
    wanted = tuple(ToolCall("t", call_id=f"{name}.{n}") for n in range(len(sizes)))
    results = (
        Message("tool", "r" * n, call_id=c.call_id) for c, n in zip(wanted, sizes, strict=True)
    )
    return [Message("assistant", tool_calls=wanted), *results]


def fitted(messages, limit):
    return list(fit_tokens(limit, count=len)(ModelCall(tuple(messages))).messages)


def size(messages):
    return sum(4 + len(m.content) + 3 * len(m.tool_calls) for m in messages)


def test_old_turns_go_first_then_old_steps_then_the_ends_of_results():
    system, question = Message("system", "S"), Message("user", "Q")
    old = [Message("user", "old"), *step("a", 10), Message("assistant", "done")]
    earlier, newest = step("b", 10), step("c", 5, 500)
    whole = [system, *old, question, *earlier, *newest]
    assert fitted(whole, size(whole)) == whole
    assert fitted(whole, size(whole) - 1) == [system, question, *earlier, *newest]
    assert fitted(whole, size([system, question, *newest])) == [system, question, *newest]
    *start, cut = fitted(whole, 200)
    assert start == [system, question, *newest[:2]]
    assert cut.content.startswith("r" * 100)
    assert cut.content.endswith("left out]")
    with pytest.raises(CallError, match=r"context_overflow.*allows 20"):
        fitted(whole, 20)


def test_a_request_to_answer_again_does_not_push_out_the_question():
    messages = [Message("user", "Q"), *step("a", 999), Message("assistant", "x"), correction("bad")]
    assert fitted(messages, 100) == [messages[0], *messages[-2:]]


STEPS = st.lists(st.lists(st.integers(0, 200), min_size=1, max_size=3), max_size=3)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(STEPS, st.booleans()), min_size=1, max_size=4), st.integers(150, 1500))
def test_what_is_kept_fits_and_is_a_valid_history(turns, limit):
    messages = []
    for number, (steps, instructed) in enumerate(turns):
        messages += [Message("system", f"S{number}")] * instructed + [Message("user", f"Q{number}")]
        for index, sizes in enumerate(steps):
            messages += step(f"{number}.{index}", *sizes)
    kept = fitted(messages, limit)
    assert size(kept) <= limit
    assert list(History(kept).messages) == kept
    assert Message("user", f"Q{len(turns) - 1}") in kept
    assert [m for m in kept if m.role == "system"] == [m for m in messages if m.role == "system"]
    assert next(m for m in kept if m.role != "system").role == "user"
    assert kept == messages or size(messages) > limit
