import threading

import anyio
import pytest

from frameweave.combinators import source
from frameweave.frames import (
    CallError,
    Completion,
    Delta,
    ModelCall,
    ModelResult,
    ToolCall,
    Usage,
    WrongTypeError,
    decode,
    encode,
)
from frameweave.harness.models import FunctionModel
from frameweave.harness.models.draft import MAX_CHARACTERS, MAX_TOOL_CALLS
from frameweave.testing import ScriptedModel

from .server import HI, ask


async def test_pieces_become_deltas_and_then_one_result():
    async def mine(request):
        yield Delta("", "hmm", "reasoning")
        yield "a"
        yield "b"
        yield ToolCall("add", {"a": 1}, call_id="c1")
        yield Usage(3, 4)

    request = ModelCall(HI, stream_id="s")
    *deltas, result = await (source([request]) | FunctionModel(mine)).collect()
    assert [(d.kind, d.text) for d in deltas] == [
        ("reasoning", "hmm"),
        ("text", "a"),
        ("text", "b"),
    ]
    assert {(f.call_id, f.stream_id) for f in (*deltas, result)} == {(request.call_id, "s")}
    said = result.value
    assert (said.content, said.reasoning, said.usage) == ("ab", "hmm", Usage(3, 4))
    assert (said.finish_reason, said.tool_calls[0].call_id) == ("tool_calls", "c1")
    assert decode(encode(result)) == result


async def test_a_plain_function_runs_off_the_event_loop():
    result = await ask(FunctionModel(lambda _: str(threading.get_ident())))
    assert int(result.value.content) != threading.get_ident()


async def test_a_cancelled_generator_is_closed():
    closed = anyio.Event()

    async def endless(request):
        try:
            while True:
                yield "x"
        finally:
            closed.set()

    async with (source([ModelCall(HI)]) | FunctionModel(endless)).stream() as out:
        await out.receive()
    assert closed.is_set()


async def test_a_call_overrides_or_removes_the_models_params():
    model = ScriptedModel(["ok"], params={"a": 1, "b": 2, "c": 3})
    await ask(model, params={"b": 5, "c": None})
    assert model.calls[0].params == {"a": 1, "b": 5}


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (None, "not NoneType"),
        ("x" * (MAX_CHARACTERS + 1), "longer than"),
        ([ToolCall("f")] * (MAX_TOOL_CALLS + 1), "tool calls"),
    ],
    ids=["wrong type", "too long", "too many calls"],
)
async def test_an_answer_that_cannot_be_used_is_a_model_error(answer, fault):
    error = (await ask(FunctionModel(lambda _: answer))).error
    assert error.code == "model_error"
    assert fault in error.message


@pytest.mark.parametrize(
    "fields",
    [{"messages": ()}, {"messages": "hi"}, {"tool_choice": "add"}, {"tool_choice": "required"}],
)
async def test_a_malformed_call_never_reaches_the_model(fields):
    model = ScriptedModel(["ok"])
    assert (await ask(model, **fields)).error.code == "invalid_arguments"
    assert not model.calls


def test_wrong_arguments_are_refused():
    def pieces(request):
        yield "a"

    with pytest.raises(WrongTypeError, match="async def"):
        FunctionModel(pieces)
    with pytest.raises(WrongTypeError, match="list of answers"):
        ScriptedModel("hello")


async def test_a_script_is_played_in_order_and_then_fails():
    async def late(request):
        return request.messages[-1].content.upper()

    cut = Completion("a b", usage=Usage(7, 9), finish_reason="length")
    model = ScriptedModel([cut, late, CallError("busy", "later", True), ["so", ToolCall("f")]])
    assert (await ask(model)).value == cut
    assert (await ask(model)).value == Completion("HI", usage=Usage(1, 1))
    assert (await ask(model)).error.code == "busy"
    assert (await ask(model)).value.finish_reason == "tool_calls"
    assert "no answer left" in (await ask(model)).error.message
    assert len(model.calls) == 5


async def test_scripted_text_streams_word_by_word():
    *deltas, result = await (source([ModelCall(HI)]) | ScriptedModel([" a b\nc"])).collect()
    assert [d.text for d in deltas] == [" ", "a ", "b\n", "c"]
    assert type(result) is ModelResult
