"""`zip_flows` and `combine_latest` against plain lists, and `transform`'s dead letters."""

import itertools
import random

import anyio
import pytest

import frameweave as fw
from frameweave import Text, Tick, TopologyScan, Value
from frameweave.frames import UsageError, WrongTypeError
from tests.clocks import rest
from tests.combinators.support import read_until_error, texts, words


def random_inputs(seed):
    rng = random.Random(seed)
    sizes = [rng.randint(0, 8) for _ in range(rng.randint(1, 4))]
    return [list(itertools.accumulate(rng.random() for _ in range(size))) for size in sizes]


async def arriving(times):
    began = anyio.current_time()
    for time in times:
        await anyio.sleep_until(began + time)
        yield Value(time)


async def combined(operator, inputs):
    got = await operator(*[fw.source(arriving(times)) for times in inputs]).collect()
    return [tuple(frame.value for frame in batch.frames) for batch in got]


async def test_zip_flows():
    for inputs in map(random_inputs, range(30)):
        assert await combined(fw.zip_flows, inputs) == list(zip(*inputs, strict=False))


async def test_combine_latest():
    for inputs in map(random_inputs, range(30)):
        moments = sorted(itertools.chain(*inputs))
        seen = ([[time for time in times if time <= now] for times in inputs] for now in moments)
        expected = [tuple(times[-1] for times in so_far) for so_far in seen if all(so_far)]
        assert await combined(fw.combine_latest, inputs) == expected


@pytest.mark.parametrize("operator", [fw.zip_flows, fw.combine_latest])
async def test_control_frames_pass_and_a_scan_passes_once(operator):
    got = await operator(*fw.tee(fw.source([Tick(), TopologyScan(), Text("a")]), 2)).collect()
    assert sorted(frame.type for frame in got) == ["BATCH", "TICK", "TICK", "TOPOLOGY_SCAN"]


@pytest.mark.parametrize("operator", [fw.zip_flows, fw.combine_latest])
async def test_a_failed_input(operator):
    async def failing():
        yield Text("a")
        await rest()
        raise OSError

    flow = operator(fw.source(failing), fw.source(arriving([0, 1e6])))
    got, error = await read_until_error(flow)
    assert (len(got), type(error)) == (1, OSError)


@pytest.mark.parametrize("operator", [fw.zip_flows, fw.combine_latest])
async def test_an_interruption_drops_a_frame_that_waits_for_its_partner(operator):
    (left, first), (right, second) = fw.channel(), fw.channel()
    async with operator(fw.source(first), fw.source(second)).stream() as out:
        await left.send(Text("old", stream_id="a"))
        await rest()
        out.interrupt("a")
        for sender in (right, left):
            await sender.send(Text("new", stream_id="a"))
            await rest()
        batch = await anext(out)
    assert (words(batch.frames), batch.stream_id) == (["new", "new"], "a")


async def test_a_scan_explains_a_zip_of_uneven_branches():
    every, none = fw.tee(fw.source(texts(2000)), 2)
    async with fw.zip_flows(every, none | fw.keep(Value)).stream() as out:
        await rest()
        finding = out.scan().findings[0]
    assert (finding.kind, finding.nodes[0]) == ("deadlock", "zip_flows")
    assert "another is full" in finding.message


@pytest.mark.parametrize("operator", [fw.zip_flows, fw.combine_latest])
@pytest.mark.parametrize("flows", [(), ([],), (fw.stamp(),)])
def test_a_bad_argument(operator, flows):
    with pytest.raises((UsageError, WrongTypeError)):
        operator(*flows)


async def test_transform_sends_what_it_fails_on_to_its_dead_letters():
    sender, receiver = fw.channel()
    flow = fw.source([Text("1", stream_id="a"), Text("x"), tick := Tick()])
    got = await (flow | fw.transform(lambda f: Value(int(f.text)), dead_letter=sender)).collect()
    assert (got[0].value, got[0].stream_id, got[1:]) == (1, "a", [tick])
    [letter] = [frame async for frame in receiver]
    assert (letter.text, letter.metadata["attempts"]) == ("x", 1)
    assert "ValueError" in letter.metadata["error"]
