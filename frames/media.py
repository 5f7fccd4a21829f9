"""Images, documents and other binary content."""

import re
from base64 import b64decode
from urllib.parse import unquote_to_bytes

from msgspec.structs import force_setattr

from .base import Frame
from .errors import UsageError, WrongTypeError

MAX_MEDIA_BYTES = 20 * 1024 * 1024
"""The largest `Media` that is shown to a model or crosses MCP."""

_ALIASES = {"image/jpg": "image/jpeg"}
_MIME_TYPE = re.compile(r"[\w.+-]{1,127}/(\*|[\w.+-]{1,127})", re.ASCII)


class Media(Frame, frozen=True):
    """An image, a PDF or other binary content: its bytes, or a URL that the reader fetches.

    It can be part of a `Message`, a frame of a turn, or anywhere in what a tool returns.
    `mime_type` is kept in lower case and without parameters, and a `data:` URL becomes `data`.

    Raises:
        UsageError: `mime_type` is malformed, or not exactly one of `data` and `url` is given.
        WrongTypeError: `data` is not bytes, or `url` is not text.
    """

    mime_type: str
    data: bytes | None = None
    url: str | None = None

    def __post_init__(self) -> None:
        Frame.__post_init__(self)
        mime_type = str(self.mime_type).partition(";")[0].strip().lower()
        if not _MIME_TYPE.fullmatch(mime_type):
            raise UsageError(f"mime_type must be like 'image/png', not {mime_type[:40]!r}")
        force_setattr(self, "mime_type", _ALIASES.get(mime_type, mime_type))
        if (self.data is None) == (not self.url):
            raise UsageError("Media takes either data= or url=")
        if not isinstance(self.url, str | None):
            raise WrongTypeError(f"url must be text, not {type(self.url).__name__}")
        if not isinstance(self.data, bytes | bytearray | memoryview | None):
            raise WrongTypeError(
                f"data must be bytes, such as path.read_bytes(), not {type(self.data).__name__}"
            )
        if self.data is not None:
            force_setattr(self, "data", bytes(self.data))
        elif self.url and self.url[:5].lower() == "data:":
            force_setattr(self, "data", _read_data_url(self.url))
            force_setattr(self, "url", None)

    def __repr__(self) -> str:
        return f"Media({describe(self)})"


def describe(media: Media) -> str:
    """The type and the size or address, in a few words that never hold the content."""
    if media.data is None:
        return f"{media.mime_type} at {str(media.url)[:500]}"
    return f"{media.mime_type}, {len(media.data):,} bytes"


def _read_data_url(url: str) -> bytes:
    header, _, payload = url.partition(",")
    data = unquote_to_bytes(payload)
    if not header.lower().endswith(";base64"):
        return data
    try:
        return b64decode(b"".join(data.split()), validate=True)
    except ValueError:
        raise UsageError("the data: URL does not hold valid base64") from None
