"""Splits a stream of bytes into server-sent events."""

from frameweave.frames import CallError

_LINE_ENDS = (b"\n", b"\r")


class EventSplitter:
    """Takes chunks that end anywhere, and gives the data of each event that they complete.

    Every API names the event's type in its data too, so the other fields are skipped.
    """

    __slots__ = ("_after_cr", "_data", "_limit", "_partial", "_size")

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._partial = bytearray()
        """The start of a line whose end has not come."""
        self._after_cr = False
        self._data: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> list[str]:
        """Raises `CallError` once an event, finished or not, is longer than `limit` bytes."""
        events, data, size = [], self._data, self._size
        for line in self._whole_lines(chunk):
            if not line:
                if size > self._limit:
                    break
                if text := b"\n".join(data).decode(errors="replace"):
                    events.append(text)
                data, size = [], 0
            elif line[:6] == b"data: ":
                data.append(line[6:])
                size += len(line)
            elif line[:1] != b":":  # Comments keep a connection alive, so they may be endless.
                size += len(line)
                if line[:5] in (b"data:", b"data"):
                    data.append(line[5:])
        if size + len(self._partial) > self._limit:
            raise CallError("model_error", f"an event is longer than {self._limit:,} bytes")
        self._data, self._size = data, size
        return events

    def _whole_lines(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        lines = chunk.splitlines()
        if self._after_cr and chunk[:1] == b"\n":
            del lines[0]  # The second half of a CRLF.
        last = chunk[-1:]
        self._after_cr = last == b"\r"
        rest = b"" if last in _LINE_ENDS else lines.pop()
        if lines and self._partial:
            lines[0] = b"".join((self._partial, lines[0]))
            self._partial.clear()
        self._partial += rest
        return lines
