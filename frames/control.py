"""Control frames. They pass every stage, and no overflow policy drops them."""

from typing import ClassVar

from msgspec import field

from .base import Frame, new_id


class Control(Frame, frozen=True):
    """The base of frames that user functions never see."""

    is_control: ClassVar[bool] = True


class Tick(Control, frozen=True):
    """Advances the manually ticked calls with its `stream_id`, or all if it has none."""


class Cancel(Control, frozen=True):
    """Ends one call with the error `cancelled`."""

    call_id: str


class Abort(Control, frozen=True):
    """Ends the calls with its `stream_id`, or all if it has none, with the error `aborted`.

    In a flow it keeps its place behind earlier requests, so it cannot reach a duplex that is too
    full to take those. `Output.abort` can.
    """


class TopologyScan(Control, frozen=True):
    """Collects the name of each node it passes. A tee adds its branch, as in `tee[1]`.

    Copies made by a tee share a `scan_id`, so a join can match them even after `stamp()`.
    """

    path: tuple[str, ...] = ()
    scan_id: str = field(default_factory=new_id)
