"""Keeps a frame that user code makes in the conversation of the frame that it was made from."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from frameweave.frames import Batch, Frame

from .specs import as_frames


def inherit(value: Any, stream_id: str | None) -> Any:
    """A copy of a data frame that has no `stream_id`, with this one. Anything else is unchanged."""
    if not isinstance(value, Frame) or value.stream_id is not None or value.is_control:
        return value
    if stream_id is None or (isinstance(value, Batch) and _holds_others(value, stream_id)):
        return value
    return replace(value, stream_id=stream_id)


def inherit_all(result: Any, stream_id: str | None) -> Sequence[Any]:
    """What a user's function returned, as a sequence in which each frame has inherited."""
    frames = as_frames(result)
    return frames if stream_id is None else [inherit(frame, stream_id) for frame in frames]


def _holds_others(batch: Batch, stream_id: str) -> bool:
    return any(getattr(frame, "stream_id", None) not in (None, stream_id) for frame in batch.frames)
