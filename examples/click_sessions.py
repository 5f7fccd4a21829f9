"""Clicks in a log file, grouped into each user's visits.

    python examples/click_sessions.py [LOG]

Each line is a time, a user and a page. Lines may be a little out of order, or damaged.
"""

import sys
from datetime import datetime
from pathlib import Path

import anyio

from frameweave import Frame, Value, Window, channel, source, tap, transform, window

MINUTE = 60


class Click(Frame, frozen=True):
    at: float
    user: str
    page: str


def parse_click(line: Value[str]) -> Click:
    time, user, page = line.value.split()
    return Click(datetime.fromisoformat(time).timestamp(), user, page)


def show(visit: Window[Click]) -> None:
    clicks = sorted(visit.frames, key=lambda click: click.at)
    minutes = (clicks[-1].at - clicks[0].at) / MINUTE
    print(f"{visit.key}, {minutes:.0f} min:", " > ".join(click.page for click in clicks))


async def main(log: Path) -> None:
    rejects, rejected = channel(100, overflow="drop_oldest")
    await (
        source(lambda: log.open(encoding="utf-8"), parse=Value)
        | transform(parse_click, dead_letter=rejects)
        | window(
            gap=30 * MINUTE,  # a visit ends after half an hour with no click
            key=lambda click: click.user,
            time=lambda click: click.at,
            lateness=5 * MINUTE,
            dead_letter=rejects,
        )
        | tap(show)
    ).consume()
    async for frame in rejected:
        print("left out:", frame.metadata["error"])


anyio.run(main, Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("clicks.txt"))
