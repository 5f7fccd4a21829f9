import stat
import warnings
from pathlib import Path

import anyio
import pytest

from frameweave import Frame, Param, Text, Tick, ToolCall, record, replay, source
from frameweave.combinators.stages import recording
from frameweave.frames import DecodeError, EncodeError, InputError, UsageError
from tests.combinators.support import read_until_error, texts, words


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    """Files are written in threads, which a virtual clock would not wait for."""
    return request.param


class Reading(Frame, frozen=True):
    degrees: float


FRAMES = [Text("naïve\u2028\n", "user"), Tick(), ToolCall("t", {"a": [1]}), Reading(1.5)]


@pytest.fixture
async def tape(tmp_path):
    path = tmp_path / "tape.jsonl"
    assert await (source(FRAMES) | record(path)).collect() == FRAMES
    return path


@pytest.mark.parametrize(("before", "overwrite"), [("old", True), ("", False)])
async def test_a_file_that_was_there_is_made_private_too(tmp_path, before, overwrite):
    path = tmp_path / "tape.jsonl"
    path.write_text(before)
    path.chmod(0o644)
    await (source(FRAMES) | record(path, overwrite=overwrite)).collect()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


async def test_a_recording_replays_and_is_private(tape):
    flow = replay(tape, types=[Reading])
    assert await flow.collect() == await flow.collect() == FRAMES
    assert stat.S_IMODE(tape.stat().st_mode) == 0o600


async def test_a_recording_of_format_1_still_replays():
    got = await replay(Path(__file__).parents[2] / "fixtures" / "recording-1.jsonl").collect()
    assert [frame.type for frame in got][:4] == ["START", "END", "TEXT", "PARAM"]
    assert (len(got), got[2].text, got[2].metadata) == (23, "héllo \U0001f600", {"k": [1, 2]})


async def test_redaction_changes_the_file_only(tmp_path):
    def redact(frame):
        return None if frame.text == "0" else Text("hidden")

    frames = texts(2)
    assert await (source(frames) | record(tmp_path / "t", redact=redact)).collect() == frames
    assert words(await replay(tmp_path / "t").collect()) == ["hidden"]


async def test_an_earlier_recording_is_not_overwritten_by_accident(tape):
    with pytest.raises(UsageError, match="overwrite=True"):
        await (source([]) | record(tape)).collect()
    assert await replay(tape, types=[Reading]).collect() == FRAMES
    await (source([]) | record(tape, overwrite=True)).collect()
    assert await replay(tape).collect() == []


async def test_frames_before_one_that_cannot_be_written_are_kept(tmp_path):
    got, error = await read_until_error(
        source([*texts(2), Param("k", object())]) | record(tmp_path / "t")
    )
    assert type(error) is EncodeError
    assert await replay(tmp_path / "t").collect() == got != []


async def test_a_cut_at_any_byte_replays_up_to_the_cut_and_warns(tape):
    whole = tape.read_bytes()
    for cut in range(0, len(whole), 7):
        tape.write_bytes(whole[:cut])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            got = await replay(tape, types=[Reading]).collect()
        assert got == FRAMES[: max(0, whole[: cut + 1].count(b"\n") - 1)]
        at_line_end = b"\n" in whole[cut - 1 : cut + 1]
        assert any("cut off" in str(warning.message) for warning in caught) != at_line_end


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_recording_saved_again_on_windows_reads_the_same(tape, encoding):
    tape.write_bytes(tape.read_bytes().decode().replace("\n", "\r\n\r\n").encode(encoding))
    assert await replay(tape, types=[Reading]).collect() == FRAMES


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version":1', b'"version":2', "line 1: .* newer frameweave"),
        (b"frameweave-recording", b"other", "line 1: this is not"),
        (b'"TICK"', b'"TI', "line 3"),
        (b"na\xc3", b"na\xff", "line 2"),
    ],
)
async def test_a_bad_line_is_named(tape, old, new, message):
    tape.write_bytes(tape.read_bytes().replace(old, new))
    with pytest.raises(DecodeError, match=message):
        await replay(tape, types=[Reading]).collect()


async def test_a_missing_file_and_an_endless_line(tape, monkeypatch):
    with pytest.raises(InputError, match="cannot read"):
        await replay(tape.with_name("absent")).collect()
    monkeypatch.setattr(recording, "_MAX_LINE", 60)
    with pytest.raises(DecodeError, match="line 2: longer"):
        await replay(tape).collect()


async def test_a_paced_replay_waits_for_each_frames_time(tmp_path, monkeypatch):
    lines = [f'{{"at":{at},"frame":{{"type":"TICK"}}}}\n' for at in (0, 2.5, 60)]
    (tmp_path / "t").write_text('{"format":"frameweave-recording","version":1}\n' + "".join(lines))
    deadlines = []

    async def note(deadline):
        deadlines.append(deadline)

    monkeypatch.setattr(anyio, "sleep_until", note)
    assert len(await replay(tmp_path / "t", paced=True).collect()) == 3
    assert [each - deadlines[0] for each in deadlines] == pytest.approx([0, 2.5, 60])
