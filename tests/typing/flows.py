"""What type checkers must infer for flows. Each line that ends in `# wrong` must be refused."""

from collections.abc import AsyncIterator
from typing import Any, assert_type

from aiostream import pipe

import frameweave as fw
from frameweave import (
    Batch,
    Flow,
    Frame,
    Meta,
    Output,
    Param,
    Stage,
    Text,
    Tick,
    ToolCall,
    ToolResult,
    Value,
    Window,
)  # fmt: skip
from frameweave.frames import Interim, Receiver, Reply, Sender
from frameweave.tools import ToolRouter


def to_param(frame: Text) -> Param:
    return Param("text", frame.text)


def words(frame: Text) -> list[Text]:
    return [Text(word) for word in frame.text.split()]


def maybe(frame: Text) -> Param | None:
    return None


def has_id(frame: Frame) -> bool:
    return bool(frame.id)


def is_short(frame: Text) -> bool:
    return len(frame.text) < 9


async def fetch(frame: Text) -> list[Param]:
    return []


async def generate() -> AsyncIterator[Text]:
    yield Text("a")


async def relabel(frames: AsyncIterator[Text]) -> AsyncIterator[Param]:
    async for frame in frames:
        yield to_param(frame)


class Convert:
    def __call__(self, frame: Text) -> Param:
        return to_param(frame)


class Summary:
    def __call__(self, frame: Text) -> None: ...

    def finish(self) -> Meta:
        return Meta("count", 0)


async def sources() -> None:
    assert_type(fw.source([Text("a")]), Flow[Text])
    assert_type(fw.source(list[Text | Tick]()), Flow[Text])
    assert_type(fw.source(generate), Flow[Text])
    assert_type(fw.source(generate()), Flow[Text])
    assert_type(fw.source(["a"], parse=Text), Flow[Text])
    assert_type(fw.source(["a"], parse=lambda line: Text(line.strip())), Flow[Text])
    assert_type(fw.source(range(3), parse=Value), Flow[Value[int]])
    assert_type(await fw.source(generate).collect(), list[Text])
    async with fw.source(generate).stream() as out:
        assert_type(out, Output[Text])
        assert_type(await out.receive(), Text)
        async for frame in out:
            assert_type(frame, Text)
    fw.source(["a"])  # wrong
    fw.source([1], parse=Text)  # wrong
    fw.source([1], parse=lambda number: Text(number.strip()))  # wrong


async def channels() -> None:
    sender, receiver = fw.channel[Text](8)
    assert_type(sender, Sender[Text])
    assert_type(receiver, Receiver[Text])
    assert_type(fw.source(receiver), Flow[Text])
    await sender.send(Tick())
    await sender.send(Param("k", 1))  # wrong


def stages(texts: Flow[Text], params: Flow[Param], mixed: Flow[Text | Param]) -> None:
    assert_type(texts | fw.stamp() | fw.deduplicate() | fw.take(1) | fw.buffer(), Flow[Text])
    assert_type(texts | fw.throttle(1) | fw.debounce(1) | fw.idle_timeout(1), Flow[Text])
    assert_type(texts | fw.record("a") | fw.slice_turns(1) | fw.tap(print), Flow[Text])
    assert_type(texts | fw.mark_system_prompt(), Flow[Text | Meta])
    assert_type(texts | fw.keep(has_id) | fw.keep(is_short), Flow[Text])
    assert_type(texts | fw.transform(to_param), Flow[Param])
    assert_type(texts | fw.transform(words), Flow[Text])
    assert_type(texts | fw.transform(maybe), Flow[Param])
    assert_type(texts | fw.map_async(fetch, 4), Flow[Param])
    assert_type(texts | fw.stage(relabel), Flow[Param])
    assert_type(texts | fw.stage(Convert), Flow[Param])
    assert_type(texts | fw.stage(Summary), Flow[Meta])
    assert_type(texts | fw.batch(2), Flow[Batch[Text]])
    assert_type(mixed | fw.keep(Text), Flow[Text])
    assert_type(mixed | fw.keep((Text, Param)), Flow[Text | Param])
    assert_type(texts.pipe(fw.stamp()).pipe(fw.transform(to_param)), Flow[Param])
    _ = mixed | fw.keep(Text | Param)
    _ = texts | fw.stage(pipe.skip(1)) | fw.transform(to_param)
    _ = texts | fw.stage(pipe.chunks(2))
    _ = params | fw.transform(to_param)  # wrong
    _ = mixed | fw.transform(to_param)  # wrong
    _ = params | fw.stamp() | fw.keep(is_short)  # wrong
    _ = params | fw.tap(to_param)  # wrong
    _ = params | fw.deduplicate(key=is_short)  # wrong
    _ = params | fw.map_async(fetch)  # wrong
    _ = params | fw.stage(relabel)  # wrong
    _ = params | fw.stage(Convert)  # wrong
    _ = texts | fw.batch(2) | fw.transform(to_param)  # wrong
    params.pipe(fw.transform(to_param))  # wrong


def lambdas(texts: Flow[Text]) -> None:
    assert_type(texts | fw.keep(lambda frame: frame.text), Flow[Text])
    assert_type(texts | fw.tap(lambda frame: print(frame.text)), Flow[Text])
    assert_type(texts | fw.deduplicate(key=lambda frame: frame.text), Flow[Text])
    assert_type(texts | fw.transform(lambda frame: Param("k", frame.text)), Flow[Param])
    assert_type(texts | fw.map_async(lambda frame: fetch(frame)), Flow[Param])
    assert_type(texts.pipe(fw.transform(lambda frame: Value(frame.text))), Flow[Value[str]])
    short, upper = fw.keep(lambda frame: frame.text), fw.transform(lambda frame: Text(frame.text))
    assert_type(texts | short | upper, Flow[Text])
    fw.transform(lambda frame: "no frame")  # wrong
    texts.pipe(fw.keep(lambda frame: frame.txet))  # wrong
    texts.pipe(fw.transform(lambda frame: Text(frame.txet)))  # wrong
    _ = texts | fw.keep(lambda frame: frame.txet)  # wrong for mypy
    _ = texts | fw.transform(lambda frame: Text(frame.txet))  # wrong for mypy


def composed(texts: Flow[Text], params: Flow[Param]) -> None:
    assert_type(texts | (fw.stamp() | fw.take(1)), Flow[Text])
    assert_type(texts | (fw.stamp() | fw.keep(is_short)), Flow[Text])
    assert_type(texts | (fw.stamp() | fw.batch(2)), Flow[Batch[Text]])
    assert_type(texts | (fw.stamp() | fw.transform(to_param)), Flow[Param])
    assert_type(texts | (fw.keep(is_short) | fw.transform(to_param)), Flow[Param])
    assert_type(fw.transform(to_param) | fw.stamp(), Stage[Text, Param])
    assert_type(fw.transform(to_param) | fw.batch(2), Stage[Text, Batch[Param]])
    _ = fw.transform(to_param) | fw.transform(to_param)  # wrong
    _ = params | (fw.stamp() | fw.transform(to_param))  # wrong
    _ = params | (fw.keep(is_short) | fw.stamp())  # wrong


async def branches(texts: Flow[Text], mixed: Flow[Text | Param]) -> None:
    left, right = fw.tee(texts, 2)
    assert_type(fw.join([left, right]), Flow[Text])
    first, second, rest = fw.route(mixed, Text, Param, capacity=4)
    assert_type(first, Flow[Text])
    assert_type(second, Flow[Param])
    assert_type(rest, Flow[Text | Param])
    assert_type(fw.route(texts, lambda frame: frame.text)[0], Flow[Text])
    async with fw.run(first, second) as outs:
        assert_type(outs, tuple[Output[Text], Output[Param]])
    fw.route(second, is_short)  # wrong
    fw.route(texts, lambda frame: frame.txet)  # wrong
    _ = fw.join([first, second]) | fw.transform(to_param)  # wrong


async def spell(frame: Text) -> AsyncIterator[Param]:
    yield to_param(frame)


def length(frame: Text) -> float:
    return len(frame.text)


def add(total: int, frame: Text) -> int:
    return total + len(frame.text)


def extend(so_far: Text, frame: Text) -> Text:
    return Text(so_far.text + frame.text)


def operators(texts: Flow[Text], params: Flow[Param], failed: Sender[Text]) -> None:
    assert_type(texts | fw.transform(to_param, dead_letter=failed), Flow[Param])
    assert_type(texts | fw.flat_map(spell, 4), Flow[Param])
    assert_type(texts | fw.flat_map(words), Flow[Text])
    assert_type(texts | fw.flat_map(lambda frame: params), Flow[Param])
    assert_type(texts | fw.switch_map(lambda frame: spell(frame)), Flow[Param])
    assert_type(texts | fw.accumulate(add, 0), Flow[Value[int]])
    assert_type(texts | fw.accumulate(extend, Text("")), Flow[Text])
    assert_type(texts | fw.window(count=2), Flow[Window[Text]])
    assert_type(texts | fw.window(5, time=length, key=lambda f: f.role), Flow[Window[Text]])
    assert_type(fw.zip_flows(texts, params), Flow[Batch[Text | Param]])
    assert_type(fw.combine_latest(texts, texts), Flow[Batch[Text]])
    _ = params | fw.flat_map(spell)  # wrong
    _ = params | fw.switch_map(spell)  # wrong
    _ = params | fw.accumulate(add, 0)  # wrong
    _ = params | fw.window(5, time=length)  # wrong
    _ = texts | fw.window(5) | fw.transform(to_param)  # wrong
    _ = fw.zip_flows(texts, params) | fw.transform(to_param)  # wrong
    fw.flat_map(to_param)  # wrong
    fw.window(5, time=to_param)  # wrong
    texts.pipe(fw.window(5, key=lambda frame: frame.txet))  # wrong


def keyed(texts: Flow[Text], params: Flow[Param], calls: Flow[ToolCall], tools: ToolRouter) -> None:
    assert_type(texts | fw.per_key(fw.throttle(1), idle=5), Flow[Text])
    assert_type(texts | fw.per_key(fw.throttle(1), key=lambda frame: frame.role), Flow[Text])
    assert_type(texts | fw.per_key(fw.batch(2), key=length), Flow[Batch[Text]])
    assert_type(texts | fw.per_key(fw.window(count=2)), Flow[Window[Text]])
    assert_type(texts | fw.per_key(fw.stage(relabel), key=lambda frame: frame.role), Flow[Param])
    assert_type(calls | fw.per_key(tools), Flow[ToolResult | Interim])
    _ = params | fw.per_key(fw.stage(relabel))  # wrong
    _ = params | fw.per_key(fw.throttle(1), key=length)  # wrong
    fw.per_key(fw.stage(relabel), key=lambda frame: frame.txet)  # wrong


def duplexes(calls: Flow[ToolCall], mixed: Flow[ToolCall | Text], router: ToolRouter) -> None:
    assert_type(calls | router, Flow[ToolResult | Interim])
    assert_type(calls | (fw.stamp() | router), Flow[ToolResult | Interim])
    assert_type(mixed | router, Flow[ToolCall | Text | Reply[Any] | Interim])
    assert_type(calls | router | fw.keep(ToolResult), Flow[ToolResult])
    _ = calls | router | fw.transform(to_param)  # wrong


async def bare(flow: Flow, stage: Stage, texts: Flow[Text]) -> Flow:
    """Annotations and channels that name no frame type go with every stage."""
    sender, receiver = fw.channel()
    await sender.send(Text("a"))
    stages: list[Stage] = [fw.stamp(), fw.batch(2), fw.transform(to_param), ToolRouter([])]
    assert_type(texts | stage, Flow[Any])
    _ = fw.source(receiver) | fw.transform(to_param) | fw.feedback(sender, when=Param)
    empty, nothing = fw.source([]), fw.transform(lambda frame: None)
    _ = empty | nothing | fw.transform(to_param)
    return (flow | fw.transform(to_param) | stage).pipe(*stages)
