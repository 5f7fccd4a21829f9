"""Bytes to text, for files as people really save them.

Unicode is read as it is. Anything else is read in the encoding that the caller or the page states,
and failing that in the one that chardet guesses. chardet is not asked about UTF-8, because it takes
text that begins with "BMW" or "ID3", or holds colour codes, for binary data.
"""

import codecs
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from frameweave.frames import InputError, UsageError

FILE_LIMIT = 16 << 20
"""The most bytes in a text document, which is parsed in memory."""

Warn = Callable[[str], object]

_CHUNK = 1 << 16
_SAMPLE_BYTES = 1 << 18
# A few accents fit many encodings about equally well, and Windows-1252 is by far the commonest.
_WESTERN_HEAD_START = 0.02
_WIDE = ("utf-16", "utf-32")
_CONTROLS = bytes([*range(0x08), *range(0x0E, 0x1B)])
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_WESTERN = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or "\ufffd" for byte in range(128, 256)
}


def read_bytes(path: str | Path, limit: int = FILE_LIMIT) -> bytes:
    """A file's content. Raises `InputError` if it has more than `limit` bytes."""
    with open(path, "rb") as file:
        # Asking for `limit` bytes at once would reserve that much memory for every small file.
        data = file.read(min(_CHUNK, limit + 1))
        if len(data) == _CHUNK:
            data += file.read(limit + 1 - _CHUNK)
    if len(data) > limit:
        raise InputError(f"it is larger than {limit >> 20} MiB")
    return data


def read_text(path: str | Path, limit: int = FILE_LIMIT) -> str:
    """A file's text, as `decode` gives it."""
    return decode(read_bytes(path, limit))


def decode(data: bytes, encoding: str | None = None, warn: Warn | None = None) -> str:
    """The text of a whole file, with every line ending made `\\n`.

    `encoding` applies if `data` is not Unicode. Without it, `warn` is told which one was guessed.

    Raises:
        InputError: `data` is not text.
    """
    # macOS splits accents off.
    return unicodedata.normalize("NFC", decode_verbatim(data, encoding, warn))


def decode_verbatim(data: bytes, encoding: str | None = None, warn: Warn | None = None) -> str:
    """`decode` without joining accents to their letters, which would change a record's id."""
    stream = io.BytesIO(data)
    with _as_text(stream, find_encoding(stream, encoding, warn)) as text:
        return _tidy(text.read())


def decode_page(data: bytes, charset: str | None = None, *, html: bool = True) -> str:
    """`decode` for a reply with `charset` in its header, which outranks what its HTML declares."""
    return decode(data, declared_encoding(data if html else b"", charset))


def declared_encoding(markup: bytes, charset: str | None = None) -> str | None:
    """The codec that browsers use for the label `charset`, or else for the page's own label."""
    from w3lib.encoding import html_body_declared_encoding, resolve_encoding

    codec = resolve_encoding(charset or "") or html_body_declared_encoding(markup)
    # Python's GBK lacks characters that browsers read under that label.
    return "gb18030" if codec == "gbk" else codec


def decode_lines(stream: BinaryIO, limit: int, encoding: str | None = None) -> Iterator[str | None]:
    """Each line of a file of any size, verbatim, or None in place of one longer than `limit`."""
    text = _as_text(stream, find_encoding(stream, encoding))
    try:
        while line := text.readline(limit + 1):
            if len(line) <= limit or line.endswith("\n"):
                yield _tidy(line)
                continue
            while line and not line.endswith("\n"):
                line = text.readline(_CHUNK)
            yield None
    finally:
        # The stream is left open, to be read again.
        if not stream.closed:
            text.detach()


def check_encoding(encoding: str) -> None:
    """Raise `UsageError` unless Python has a text encoding of this name."""
    try:
        _as_text(io.BytesIO(b"text"), encoding).read()
    except (LookupError, ValueError):
        raise UsageError(
            f"unknown encoding {encoding!r}: give a name such as cp1250 or shift_jis"
        ) from None


def find_encoding(stream: BinaryIO, stated: str | None = None, warn: Warn | None = None) -> str:
    """The codec for a seekable `stream`: Unicode, else `stated`, else a guess that `warn` is told.

    Raises:
        InputError: the stream is not text.
    """
    sample = _sample(stream)
    # A stray control character or two is still text, and so is padding at the end.
    head = sample[:_CHUNK].rstrip(b"\0")
    plain = len(head) - len(head.translate(None, _CONTROLS)) <= max(3, len(head) // 50)
    if plain and is_utf8(sample):
        return "utf-8"
    guess = _guess(sample)
    stated = stated and codecs.lookup(stated).name
    if guess.startswith(_WIDE):
        return guess
    if not plain and not (stated or "").startswith(_WIDE):
        raise InputError("it holds binary data, not text")
    if stated and not stated.startswith("utf-8"):
        return stated
    if warn:
        warn(f"it is not Unicode, so its encoding was guessed: {guess} (--encoding sets it)")
    return guess


def _sample(stream: BinaryIO) -> bytes:
    """The start of `stream`, and the first lines after it that are not ASCII."""
    stream.seek(0)
    sample = stream.read(_CHUNK) + stream.readline(_CHUNK)
    while len(sample) < _SAMPLE_BYTES and (chunk := stream.read(_CHUNK) + stream.readline(_CHUNK)):
        if not chunk.isascii():
            sample += b"".join(line for line in chunk.splitlines(True) if not line.isascii())
    return sample


def is_utf8(sample: bytes) -> bool:
    """Whether most of what is not ASCII is UTF-8. One pasted byte must not spoil a whole file."""
    if sample.isascii():
        return b"\x1b$" not in sample  # This shifts ISO-2022-JP out of ASCII.
    text = sample.decode("utf-8", "ignore")
    return len(text) - len(text.encode("ascii", "ignore")) >= len(sample) - len(text.encode())


def _guess(sample: bytes) -> str:
    import chardet

    if b"\0" not in sample and not sample.isascii():
        # Lines of plain ASCII say nothing of the encoding, and would lower the confidence.
        sample = b"".join(line for line in sample.splitlines(True) if not line.isascii())
    found = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        max_bytes=_SAMPLE_BYTES,
    )
    scores = {each["encoding"]: each["confidence"] for each in reversed(found)}
    scores["Windows-1252"] = scores.get("Windows-1252", 0) + _WESTERN_HEAD_START
    name = max(reversed(scores), key=scores.__getitem__)
    # chardet takes a lone accent at the very end for UTF-8 that was cut short.
    return codecs.lookup(name).name if name and name != "utf-8" else "cp1252"


def _as_text(stream: BinaryIO, encoding: str) -> io.TextIOWrapper:
    stream.seek(0)
    errors = "surrogateescape" if encoding == "utf-8" else "replace"
    return io.TextIOWrapper(stream, encoding, errors)


def _tidy(text: str) -> str:
    if not text.isascii():
        # A stray byte in UTF-8 was nearly always pasted in from a Windows-1252 file.
        if _STRAY_BYTE.search(text):
            text = text.translate(_WESTERN)
        # Files that were joined with `cat` have marks in the middle.
        text = text.replace("\ufeff", "")
    if "\x1b" in text:
        # A saved terminal session has colour codes, which would join the words that they touch.
        text = _COLOUR.sub("", text)
    return text.replace("\0", "").replace("\x1a", "")
