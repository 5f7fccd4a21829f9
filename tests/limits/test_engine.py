import pytest

from frameweave import (
    Abort,
    End,
    History,
    Message,
    ProtocolError,
    Start,
    Text,
    ToolCall,
    TopologyScan,
    debounce,
    join,
    replace_dialog_meta,
    source,
)
from frameweave.combinators.conversation import history
from tests.clocks import both_libraries  # noqa: F401
from tests.combinators.support import Worker, words

# So many later ids cannot push one out, and so many must.
REMEMBERED = pytest.mark.parametrize(("later", "remembered"), [(1023, True), (2048, False)])


@REMEMBERED
async def test_cancels_that_came_before_their_call(later, remembered):
    async with Worker().open() as conn:
        for number in range(1 + later):
            conn.cancel(str(number))
        reply = await conn.call(ToolCall("ran", call_id="0"))
    assert (reply.value or reply.error.code) == ("cancelled" if remembered else "ran")


@REMEMBERED
async def test_scans_that_a_join_has_forwarded(later, remembered):
    scans = [TopologyScan() for _ in range(1 + later)]
    got = await join([source([*scans, scans[0]]), source([])]).collect()
    assert [frame.scan_id for frame in got].count(scans[0].scan_id) == (1 if remembered else 2)


@REMEMBERED
async def test_aborts_that_a_duplex_stage_has_obeyed(later, remembered):
    aborts = [Abort() for _ in range(1 + later)]
    got = await (source([*aborts, ToolCall("ran", {"sleep": 1}), aborts[0]]) | Worker()).collect()
    (reply,) = (frame for frame in got if not frame.is_control)
    assert (reply.value or reply.error.code) == ("ran" if remembered else "aborted")


@pytest.mark.parametrize(("max_streams", "passed"), [(3, "b c again"), (2, "a b c again")])
async def test_one_stream_too_many_makes_debounce_release_its_oldest(max_streams, passed):
    frames = [*(Text(name, stream_id=name) for name in "abc"), Text("again", stream_id="a")]
    got = await (source(frames) | debounce(1, max_streams=max_streams)).collect()
    assert words(got) == passed.split()


@pytest.mark.parametrize(
    "limited",
    [
        lambda flow, n: flow | replace_dialog_meta(0, max_streams=n),
        lambda flow, n: join([flow], whole_turns=True, max_streams=n),
    ],
    ids=["replace_dialog_meta", "join"],
)
async def test_open_turns(limited):
    flow = source([kind(stream_id=name) for kind in (Start, End) for name in "abc"])
    assert await limited(flow, 3).collect()
    with pytest.raises(ProtocolError, match="max_streams"):
        await limited(flow, 2).collect()


def test_a_history_refuses_one_held_message_too_many_and_keeps_the_rest(monkeypatch):
    monkeypatch.setattr(history, "MAX_HELD", 3)
    kept = History()
    for frame in (Start(), *map(Text, "abc")):
        kept.apply(frame)
    with pytest.raises(ProtocolError, match="more than 3 messages"):
        kept.apply(Text("d"))
    kept.apply(End())
    assert [message.content for message in kept.messages] == [*"abc"]


@pytest.mark.parametrize(("role", "first"), [("user", ["0", "2"]), ("system", ["1", "2"])])
def test_a_full_history_gives_up_a_system_message_only_if_it_has_no_other(role, first):
    kept = History([Message("system", "0"), *(Message(role, str(n)) for n in range(1, 1001))])
    assert len(kept.messages) == 1000
    assert [message.content for message in kept.messages[:2]] == first
