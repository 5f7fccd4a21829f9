"""The work that every contender does, as plain functions."""

from msgspec.structs import force_setattr, replace
from uuid_utils import uuid7

from frameweave import Text

CAPACITY = 256


def make_frames(count):
    """Texts, of which every tenth repeats the one before."""
    frames = []
    for n in range(count):
        frames.append(
            frames[-1] if n % 10 == 9 else Text(f"token {n}", "user" if n % 10 else "tool")
        )
    return frames


async def produce(frames):
    for frame in frames:
        yield frame


def first_sight():
    seen = set()

    def is_new(frame):
        if frame.id in seen:
            return False
        seen.add(frame.id)
        return True

    return is_new


def wanted(frame):
    return frame.role == "user"


def shout(frame):
    return replace(frame, text=frame.text.upper())


def restamp(frame):
    frame = frame.__copy__()
    force_setattr(frame, "id", str(uuid7()))
    return frame


def unchanged(frame):
    return frame


def only(predicate):
    return lambda frame: frame if predicate(frame) else None


def chain_steps():
    return [only(first_sight()), only(wanted), shout, restamp]


async def gather(frames):
    return [frame async for frame in frames]
