import array
import copy
import pickle
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import PurePosixPath

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

import frameweave as fw
from frameweave import Batch, Frame, Text, ToolCall, ToolResult, decode, encode, frames
from frameweave.frames import Value, Window, codec


class HTTPEvent(Frame, frozen=True):
    status: int


CALL = ToolCall("add", {"a": 1}, timeout=2.5)
SAMPLES = [
    Value({"a": [1]}),
    Window((Text("a"), Batch((Value(1),))), "ann", 0.0, 1.5),
    fw.Start(stream_id="s"),
    fw.End(),
    Text("héllo \U0001f600", "user", metadata={"k": [1, 2]}),
    fw.Param("temperature", 0.5),
    fw.Meta("type", {"a": None}),
    fw.Media("image/png", b"\x89PNG"),
    CALL,
    ToolResult("c", shown=("a", fw.Media("image/png", url="https://example.com/a.png"))),
    ToolResult("c", {"sum": 3}),
    ToolResult("c", error=frames.ErrorInfo("timeout", "late", True)),
    fw.TreeQuery("main", "children", query="q"),
    fw.TreeResult("c", frames.TreePage(())),
    fw.ModelCall((fw.Message("assistant", tool_calls=(CALL,)),)),
    fw.ModelResult("c", frames.Completion("hi")),
    fw.Describe(),
    fw.Description("c", frames.Capabilities("router")),
    fw.Progress("c", "half", 1, 2),
    frames.Transition("c", node="leaf", state="running"),
    fw.Delta("c", "h", "reasoning"),
    fw.Step("c", fw.Message("tool", "3", call_id="x")),
    fw.Tick(),
    fw.Cancel("c"),
    fw.Abort(),
    fw.TopologyScan(("source",)),
    Batch((Text("a"), Batch((fw.Tick(),)))),
]


@pytest.mark.parametrize("format", ["json", "msgpack"])
@pytest.mark.parametrize("frame", SAMPLES, ids=lambda frame: frame.type)
def test_every_frame_round_trips(frame, format):
    assert decode(encode(frame, format=format), format=format) == frame


def test_the_samples_cover_every_stock_frame():
    stock = *codec._BUILT_IN, *codec._ADDED_LATER
    assert {type(frame) for frame in SAMPLES} == {*stock, Batch, Window} - {codec._RawWindow}


def test_ids_are_uuid7_and_sort_by_age():
    ids = [Text("").id for _ in range(2000)]
    assert {uuid.UUID(each).version for each in ids} == {7}
    assert ids == sorted(set(ids))


def test_frames_match_by_position_and_carry_their_tag():
    match CALL:
        case ToolCall(name, arguments):
            assert (name, arguments, CALL.type) == ("add", {"a": 1}, "TOOL_CALL")
    assert msgspec.json.decode(encode(HTTPEvent(200)))["type"] == "HTTP_EVENT"


def test_frames_and_their_metadata_cannot_be_changed():
    given = {"a": 1}
    frame = Text("x", metadata=given)
    given["a"] = 2
    for each in (
        frame,
        decode(encode(frame)),
        copy.deepcopy(frame),
        pickle.loads(pickle.dumps(frame)),
    ):
        assert each.metadata == {"a": 1}
        with pytest.raises(TypeError, match="with_metadata"):
            each.metadata["a"] = 3
    with pytest.raises(AttributeError):
        frame.text = "y"
    assert frame.with_metadata({"b": 2}, c=3).metadata == {"a": 1, "b": 2, "c": 3}
    assert frame.with_metadata(a=5).id == frame.id


def test_a_hosts_frame_is_read_only_when_named():
    batch = Batch((HTTPEvent(200),))
    assert decode(encode(batch), types=[HTTPEvent]) == batch
    with pytest.raises(frames.DecodeError, match=r"types=\["):
        decode(encode(batch))


def test_a_clash_of_tags_is_refused():
    class Text(Frame, frozen=True):
        pass

    with pytest.raises(frames.UsageError, match="'TEXT'"):
        decode(b"{}", types=[Text])


def test_a_path_or_an_array_is_sent_in_its_plain_form():
    result = ToolResult("c", [PurePosixPath("a/b"), array.array("i", [1])])
    assert decode(encode(result)).value == ["a/b", [1]]


def test_errors_say_where():
    with pytest.raises(frames.DecodeError, match=r"Expected `str`, got `int` - at `\$.text`"):
        decode(b'{"type": "TEXT", "text": 1}')
    with pytest.raises(frames.EncodeError, match="PARAM"):
        encode(fw.Param("k", object()))


def test_input_past_a_limit_is_refused():
    with pytest.raises(frames.DecodeError, match="bytes"):
        decode(bytes(codec.MAX_BYTES + 1))
    with pytest.raises(frames.EncodeError, match="bytes"):
        encode(Text("x" * codec.MAX_BYTES))
    frame = Text("x")
    for _ in range(codec.MAX_BATCH_DEPTH):
        frame = Batch((frame,))
    assert decode(encode(frame)) == frame
    with pytest.raises(frames.DecodeError, match="nested"):
        decode(encode(Batch((frame,))))
    with pytest.raises(frames.DecodeError, match="nested"):
        decode(b'{"type":"PARAM","key":"k","value":' + b"[" * 100_000)


@given(st.sampled_from(SAMPLES), st.sampled_from(["json", "msgpack"]), st.data())
def test_damaged_bytes_raise_only_our_error(frame, format, data):
    wire = bytearray(encode(frame, format=format))
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(wire)))
        wire[at : at + data.draw(st.integers(0, 8))] = data.draw(st.binary(max_size=8))
    with suppress(frames.DecodeError):
        assert isinstance(decode(bytes(wire), format=format), Frame)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=6,
)


@given(st.sampled_from(SAMPLES), st.data())
def test_a_field_of_the_wrong_type_raises_only_our_error(frame, data):
    fields = msgspec.json.decode(encode(frame))
    fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(JSON)
    with suppress(frames.DecodeError):
        assert isinstance(decode(msgspec.json.encode(fields)), Frame)


def test_importing_the_root_loads_two_layers_only():
    code = "import sys, frameweave; print(*sys.modules)"
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert {
        name.split(".")[1] for name in shown.stdout.split() if name.startswith("frameweave.")
    } == {"frames", "combinators"}


@pytest.mark.parametrize("tag", ["VALUE", "WINDOW"])
def test_a_hosts_own_class_wins_over_a_stock_one_added_later(tag):
    class Own(Frame, frozen=True, tag=tag):
        title: str

    frame = Own("a")
    assert decode(encode(frame), types=[Own]) == frame


def test_a_window_decodes_frames_of_the_hosts_own():
    class Click(Frame, frozen=True):
        page: str

    window = Window((Click("/"),), "ann", 0, 1, stream_id="s")
    assert decode(encode(window), types=[Click, Window]) == window
