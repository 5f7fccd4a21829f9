import pytest

from frameweave.combinators import (
    History,
    bumper,
    mark_system_prompt,
    slice_turns,
    source,
    tap,
)
from frameweave.frames import (
    End,
    Meta,
    Param,
    Progress,
    ProtocolError,
    Start,
    Text,
    Tick,
    WrongTypeError,
    channel,
)
from frameweave.harness.models import model_calls
from frameweave.testing import ScriptedModel


def turn(*body, stream_id=None):
    frames = [Text(b[1], b[0], stream_id=stream_id) if type(b) is tuple else b for b in body]
    return [Start(stream_id=stream_id), *frames, End(stream_id=stream_id)]


def said(call):
    return [(message.role, message.content) for message in call.messages]


async def test_a_turn_becomes_one_call_and_other_frames_pass():
    tick, progress = Tick(), Progress("other")
    frames = turn(("system", "S"), Param("temperature", 0), tick, progress, (None, "a"))
    frames[0] = frames[0].with_metadata(user="ann")
    *passed, first, second = await (source([*frames, Text("b")]) | model_calls()).collect()
    assert passed == [tick, progress]
    assert (said(first), first.params) == ([("system", "S"), ("user", "a")], {"temperature": 0})
    assert first.metadata == {"user": "ann"}
    assert (said(second), second.params) == ([("user", "b")], {})


async def test_the_bumper_feeds_a_model():
    model = ScriptedModel(["Be kind."])
    frames = turn(Param("seed", 1), ("user", "a"), ("assistant", "b"))
    out = await (source(frames) | bumper(prompt="Sum up.") | model_calls() | model).collect()
    assert out[-1].value.content == "Be kind."
    *given, closing = said(model.calls[0])
    assert given == [("system", "Sum up."), ("user", "a"), ("assistant", "b")]
    assert closing[0] == "user"
    assert model.calls[0].params == {"seed": 1}


async def test_the_slicer_feeds_a_model():
    script = [("user", "old"), ("assistant", "a"), ("user", "new")]
    frames = [frame for line in script for frame in turn(line)]
    (call,) = await (source(frames) | slice_turns(-2) | model_calls(history={})).collect()
    assert said(call) == script[1:]


async def test_a_marked_system_prompt_takes_the_old_ones_place():
    frames = [*turn(("system", "one")), *turn(("system", "two")), *turn(("user", "a"))]
    flow = source(frames) | mark_system_prompt() | model_calls(history=History())
    assert [said(call) for call in await flow.collect()] == [[("system", "two"), ("user", "a")]]


async def test_replies_join_the_history_of_a_live_conversation():
    history, model = History(), ScriptedModel(["1", "2"])
    sender, receiver = channel()
    flow = source(receiver) | model_calls(history=history) | model | tap(history.apply)
    async with flow.stream() as out:
        for text in "ab":
            await sender.send(Text(text))
            await out.receive()
            await out.receive()
    assert said(model.calls[1]) == [("user", "a"), ("assistant", "1"), ("user", "b")]


async def test_interleaved_streams_are_kept_apart_and_freed():
    a, b = turn(("user", "a"), stream_id="A"), turn(("user", "b"), stream_id="B")
    over, kept = Meta("type", "conversation-end", stream_id="A"), {}
    frames = [frame for pair in zip(a, b, strict=True) for frame in pair]
    *calls, _ = await (source([*frames, over]) | model_calls(history=kept)).collect()
    assert [(c.stream_id, said(c)) for c in calls] == [
        ("A", [("user", "a")]),
        ("B", [("user", "b")]),
    ]
    assert list(kept) == ["B"]


@pytest.mark.parametrize(
    ("frames", "options"),
    [
        ([Text("x", stream_id=s) for s in "abc"], {"history": {}, "max_streams": 2}),
        (turn(("user", "a"), ("user", "b")), {"max_held": 2}),
        ([Start(), Text("a")], {}),
    ],
)
async def test_limits_and_broken_turns_raise(frames, options):
    with pytest.raises(ProtocolError):
        await (source(frames) | model_calls(**options)).collect()


@pytest.mark.parametrize("options", [{"history": []}, {"tools": [print]}])
def test_wrong_options_are_refused(options):
    with pytest.raises(WrongTypeError):
        model_calls(**options)
