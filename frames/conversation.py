"""Frames of a conversation. A turn runs from `Start` to `End` within one `stream_id`."""

from typing import Any

from .base import Frame


class Start(Frame, frozen=True):
    """Opens a turn."""


class End(Frame, frozen=True):
    """Closes a turn. It does not end the stream."""


class Text(Frame, frozen=True):
    """One whole message. Pieces of a message still being written are `Delta` frames."""

    text: str
    role: str | None = None


class Param(Frame, frozen=True):
    """A setting for the model call that its turn leads to, such as a temperature."""

    key: str
    value: Any


class Meta(Frame, frozen=True):
    """An instruction about its turn, for whatever keeps the history."""

    key: str
    value: Any
