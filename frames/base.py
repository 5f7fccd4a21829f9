"""The frame base class, its ids and its read-only metadata."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, NoReturn, Self

from msgspec import Struct, field
from msgspec.structs import force_setattr, replace
from typing_extensions import TypeVar
from uuid_utils import uuid7

from .errors import WrongTypeError


def new_id() -> str:
    """Return a new UUIDv7. Ids from one process sort in the order they were created."""
    return str(uuid7())


class Metadata(dict[str, Any]):
    """A dict that raises `WrongTypeError` on any change. It encodes and compares as a dict."""

    __slots__ = ()

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise WrongTypeError("metadata is read-only: use frame.with_metadata() to get a new frame")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))

    def __reduce__(self) -> tuple[Any, ...]:
        # The default fills an empty copy item by item, which this class refuses.
        return Metadata, (dict(self),)


NO_METADATA = Metadata()


def _tag(class_name: str) -> str:
    """`ToolCall` becomes `TOOL_CALL`, and `HTTPEvent` becomes `HTTP_EVENT`."""
    words = r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
    return re.sub(words, "_", class_name.rpartition(".")[2]).upper()


class Frame(Struct, frozen=True, kw_only=True, tag_field="type", tag=_tag, repr_omit_defaults=True):
    """One immutable unit of a stream. Subclass it to add a type of your own.

    A subclass that defines `__post_init__` must call this one, which makes `metadata` read-only.

    Attributes:
        id: a UUIDv7, unless you give another.
        stream_id: the conversation that the frame belongs to.
        metadata: read-only, since the branches of a tee share one frame. The values in it are not
            copied, so do not change them.
    """

    id: str = field(default_factory=new_id)
    stream_id: str | None = None
    metadata: Mapping[str, Any] = NO_METADATA

    is_control: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if type(self.metadata) is not Metadata:
            force_setattr(self, "metadata", Metadata(self.metadata or ()))

    @property
    def type(self) -> str:
        """The tag that names this frame's class on the wire, such as `"TOOL_CALL"`."""
        return str(self.__struct_config__.tag)

    def with_metadata(self, entries: Mapping[str, Any] | None = None, /, **more: Any) -> Self:
        """Return a copy with the same `id`, whose metadata also holds these entries."""
        return replace(self, metadata=Metadata({**self.metadata, **(entries or {}), **more}))


F_co = TypeVar("F_co", bound=Frame, covariant=True, default=Frame)
V_co = TypeVar("V_co", covariant=True, default=Any)


class Value(Frame, Generic[V_co], frozen=True):
    """Carries any value, for data that needs no frame class of its own."""

    value: V_co


class Batch(Frame, Generic[F_co], frozen=True):
    """Several frames that travel as one."""

    frames: tuple[F_co, ...]


class Window(Batch[F_co], frozen=True):
    """The frames with one `key` that `window()` grouped between two times, in seconds."""

    key: Any
    start: float
    end: float
