"""The event splitter agrees with httpx's parser, wherever the chunks end."""

import random

import pytest

from frameweave.frames import CallError
from frameweave.harness.models.events import EventSplitter

httpx2 = pytest.importorskip("httpx2")

LINES = [
    b"", b"", b"data: one", b"data:two", b"data:  three ", b"data", b"data:", b"database: no",
    b": ping", b"event: delta", b"id: 7", b"retry: 1", "data: é\u2028\x0b\x85😀".encode(),
    b"data: \xff\xc3", b"data: a: b", b" data: no",
]  # fmt: skip


def split(chunks, limit=1000):
    splitter = EventSplitter(limit)
    return [data for chunk in chunks for data in splitter.feed(chunk)]


def test_random_streams_cut_at_random():
    rng, total = random.Random(1), 0
    for _ in range(500):
        body = (
            b"".join(rng.choice(LINES) + rng.choice([b"\n", b"\r", b"\r\n"]) for _ in range(20))
            + b"data: unfinished"
        )
        whole = httpx2.Response(
            200,
            headers={"content-type": "text/event-stream"},
            content=body,
            request=httpx2.Request("GET", "/"),
        )
        expected = [event.data for event in httpx2.EventSource(whole) if event.data]
        cuts = sorted(rng.choices(range(len(body)), k=rng.choice([0, 5, 200])))
        chunks = [body[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert split(chunks) == expected, body
        total += len(expected)
    assert total > 500


@pytest.mark.parametrize(
    "chunks",
    [
        [b"data: " + b"x" * 95 + b"\n\n"],
        [b"data: ", b"x" * 95],
        [b"data: x\n"] * 15,
        [b"event: x\n"] * 13,
        [b":", b"x" * 100],
    ],
)
def test_an_event_past_the_limit_is_refused(chunks):
    with pytest.raises(CallError, match="longer than 100 bytes"):
        split(chunks, limit=100)


def test_the_limit_is_for_each_event_and_leaves_out_comments():
    event = b": ping\n" * 50 + b"data: " + b"x" * 94 + b"\n\n"
    assert split([event * 3], limit=100) == ["x" * 94] * 3
