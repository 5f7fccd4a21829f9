import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import frameweave as fw
from frameweave import (
    Abort,
    Cancel,
    End,
    History,
    Message,
    Meta,
    Param,
    ProtocolError,
    Start,
    Text,
    Tick,
    ToolCall,
    bumper,
    join,
    last_turns,
    mark_system_prompt,
    replace_dialog_meta,
    slice_turns,
    source,
    tee,
)
from frameweave.frames import Completion, InputError
from frameweave.testing import Probe
from tests.clocks import rest, run_virtually
from tests.combinators.support import read_until_error, texts, turn, words

INDEX = st.integers(-5, 5)
BODIES = st.lists(st.lists(st.sampled_from(["text", "param"]), max_size=3), max_size=7)


def make_turns(bodies, stream_id=None):
    def frame(kind):
        return "x" if kind == "text" else Param("k", 1, stream_id=stream_id)

    return [turn(*map(frame, body), stream_id=stream_id) for body in bodies]


def sliced(turns, start, end):
    """The answer by list slicing: a turn without text goes with the counted turn before it."""
    groups = [[]]
    for each in turns:
        if words(each):
            groups.append([])
        groups[-1] += each
    return groups[0] + [frame for group in groups[1:][start:end] for frame in group]


@settings(max_examples=400)
@given(BODIES, BODIES, INDEX, st.none() | INDEX, st.randoms(use_true_random=False))
def test_slicing_equals_list_slicing_in_each_stream(first, second, start, end, rng):
    turns = {"a": make_turns(first, "a"), "b": make_turns(second, "b")}
    lanes = [[frame for each in lane for frame in each] for lane in turns.values()] + [texts(2)]
    picks = [n for n, lane in enumerate(lanes) for _ in lane]
    rng.shuffle(picks)
    frames = [lanes[n].pop(0) for n in picks]
    got = run_virtually("asyncio", (source(frames) | slice_turns(start, end)).collect)
    for stream_id, lane in turns.items():
        assert [f for f in got if f.stream_id == stream_id] == sliced(lane, start, end)
    assert words(f for f in got if f.stream_id is None) == ["0", "1"]


@settings(max_examples=300)
@given(BODIES, INDEX, st.none() | INDEX, st.integers(0, 30))
def test_slicing_gives_each_frame_as_soon_as_its_fate_is_known(bodies, start, end, cut):
    seen = [frame for each in make_turns(bodies) for frame in each][:cut]

    async def main():
        async with (source(Probe(seen, hang=True)) | slice_turns(start, end)).stream() as out:
            await rest()
            return [out.receive_nowait() for _ in range(out.scan().edges[-1].depth)]

    def kept_if(rest_of_turn, more_turns):
        turns = []
        for frame in seen:
            if isinstance(frame, Start):
                turns.append([])
            turns[-1].append(frame)
        if turns and not isinstance(seen[-1], End):
            turns[-1] += [*rest_of_turn, End()]
        return sliced(turns + [turn("x") for _ in range(more_turns)], start, end)

    futures = [kept_if(body, more) for body in ([], [Text("x")]) for more in range(12)]
    certain = [frame for frame in seen if all(frame in future for future in futures)]
    assert run_virtually("asyncio", main) == certain


TURN_STAGES = [
    slice_turns(-1),
    mark_system_prompt(),
    replace_dialog_meta(0),
    bumper(),
    last_turns(2),
]


@pytest.mark.parametrize("stage", TURN_STAGES, ids=repr)
@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([Start(), Start()], "inside an open turn"),
        ([End()], "no open turn"),
        ([Start()], "ended inside"),
    ],
)
async def test_broken_turns_are_protocol_errors(stage, frames, message):
    with pytest.raises(ProtocolError, match=message):
        await (source(frames) | stage).collect()


@pytest.mark.parametrize("make", [lambda **k: slice_turns(-1, **k), mark_system_prompt, bumper])
async def test_limits_hold_exactly(make):
    params = [Param("k", n) for n in range(4)]
    assert await (source(turn(*params[:3])) | make(max_held=4)).collect()
    with pytest.raises(ProtocolError, match="max_held"):
        await (source(turn(Text("x", "system"), *params)) | make(max_held=4)).collect()
    with pytest.raises(ProtocolError, match="max_streams"):
        await (source([Start(stream_id=s) for s in "abc"]) | make(max_streams=2)).collect()


@pytest.mark.parametrize("stage", [slice_turns(-1, max_streams=1), last_turns(2, max_streams=1)])
async def test_ending_a_conversation_frees_its_stream(stage):
    over = Meta("type", "conversation-end", stream_id="a")
    frames = [*turn("one", stream_id="a"), over, *turn("two", stream_id="b")]
    assert await (source(frames) | stage).collect() == frames


async def test_a_cancel_waits_for_a_held_request_but_a_tick_does_not():
    call = ToolCall("t")
    frames = [Start(), Abort(), Text("x"), call, Cancel(call.call_id), Tick(), End()]
    got = await (source(frames) | slice_turns(-1)).collect()
    assert [f.type for f in got] == ["ABORT", "TICK", "START", "TEXT", "TOOL_CALL", "END", "CANCEL"]


async def test_only_a_turn_with_one_system_text_is_marked():
    system = Text("be brief", "system", stream_id="s")
    others = [*turn("hi"), *turn(), *turn(Text("a", "system"), Text("b", "system"))]
    got = await (source([*turn(system, stream_id="s"), *others]) | mark_system_prompt()).collect()
    assert (got[1].key, got[1].value, got[1].stream_id) == ("type", "system-prompt-update", "s")
    assert got[2] == system
    assert got[4:] == others


async def test_a_failure_releases_the_turn_that_was_being_looked_at():
    frames = [Start(), Text("a", "system")]
    got, _ = await read_until_error(source(Probe(frames, error=OSError())) | mark_system_prompt())
    assert got == frames


async def test_the_bumper_takes_a_text_with_no_role_for_the_users():
    frames = await (source(turn(Text("Shorter, please."))) | bumper("Reflect.")).collect()
    assert words(frames) == ["Reflect.", "Shorter, please."]


async def test_the_bumper_rewrites_each_turn():
    body = [
        Text("hi", "user"),
        Text("old", "system"),
        Param("k", 1),
        Tick(),
        Text("yo", "assistant"),
    ]
    frames = [Text("outside"), *turn(*body)]
    got = await (source(frames) | bumper(prompt="reflect")).collect()
    assert [f.type for f in got] == ["TICK", "START", "PARAM", "TEXT", "TEXT", "TEXT", "END"]
    assert [(f.role, f.text) for f in got[3:6]] == [
        ("system", "reflect"),
        ("user", "hi"),
        ("assistant", "yo"),
    ]
    assert not {f.id for f in got[1:]} & {f.id for f in frames}


async def test_the_window_slides_over_all_but_the_system_prompt():
    frames = [
        *turn(Text("sys", "system")),
        *turn("a"),
        *turn("b"),
        *turn("other", stream_id="x"),
        *turn("c"),
    ]
    got = await (source(frames) | last_turns(2) | fw.deduplicate()).collect()
    assert words(got) == ["sys", "sys", "a", "sys", "a", "b", "other", "sys", "b", "c"]


async def test_whole_turns_do_not_mix_or_deadlock_below_a_tee():
    frames = [*turn(*"abcdefgh"), *turn(*"ij")]
    got = await join(tee(source(frames), 2, capacity=1), whole_turns=True).collect()
    assert "".join(words(got)) == "abcdefgh" * 2 + "ij" * 2
    with pytest.raises(ProtocolError, match="ended inside"):
        await join([source([Start()])], whole_turns=True).collect()


async def reduced(history, frames, stage):
    for frame in await (source(frames) | stage).collect():
        history.apply(frame)
    return [message.content for message in history.messages]


async def test_history_applies_both_kinds_of_meta():
    history = History([Message("system", "old"), *(Message("user", word) for word in "abcd")])
    new_prompt = turn(Text("new", "system"))
    assert await reduced(history, new_prompt, mark_system_prompt()) == ["new", *"abcd"]
    assert await reduced(history, turn("S"), replace_dialog_meta(0, -1)) == ["new", *"Sd"]
    assert await reduced(history, turn("e"), replace_dialog_meta(9, 9)) == ["new", *"Sde"]
    assert await reduced(history, turn("p"), replace_dialog_meta(0, roles=["system"])) == [*"pSde"]


def test_history_is_valid_at_every_moment():
    calls = (ToolCall("t", call_id="1"), ToolCall("t", call_id="2"))
    history = History([Message("system", "s")], limit=5)
    history.apply(fw.Step("c", Message("assistant", tool_calls=calls)))
    history.apply(fw.Step("c", Message("tool", "two", call_id="2")))
    assert [(m.call_id, m.is_error) for m in history.messages[2:]] == [("1", True), ("2", False)]
    history.apply(fw.ModelResult("c", Completion("done")))
    history.apply(Text("next", "user"))
    assert [message.content for message in history.messages] == ["s", "next"]


def test_history_converts_to_and_from_chat_messages_and_frames():
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a":1}'}}
    chat = [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": "", "reasoning_content": "hm", "tool_calls": [call]},
        {"role": "tool", "content": "1", "tool_call_id": "1"},
    ]
    copy = History()
    for frame in History.from_chat(chat).to_frames(stream_id="s"):
        copy.apply(frame)
    assert copy.to_chat() == chat
    with pytest.raises(ProtocolError, match="one History for each stream"):
        copy.apply(Text("x", stream_id="other"))
    with pytest.raises(InputError, match=r"\$\[0\]"):
        History.from_chat([{"content": "no role"}])
