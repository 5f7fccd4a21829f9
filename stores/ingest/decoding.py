"""Bytes to text, for files as people really save them."""

import codecs
import io
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from frameweave.frames import InputError

FILE_LIMIT = 16 << 20
"""The most bytes in a text document, which is parsed in memory."""

_CHUNK = 1 << 16
# UTF-32 comes first, as its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_CONTROL = re.compile(rb"[\0-\x07\x0e-\x1a]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_WESTERN = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or "\ufffd" for byte in range(128, 256)
}
# Accents and punctuation stand among ASCII letters. Other scripts make long runs of high bytes.
_HIGH_RUN = re.compile(rb"[\x80-\xff]+")


def read_bytes(path: str | Path, limit: int = FILE_LIMIT) -> bytes:
    with open(path, "rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"it is larger than {limit >> 20} MiB")
    return data


def read_text(path: str | Path, limit: int = FILE_LIMIT) -> str:
    return decode(read_bytes(path, limit))


def decode(data: bytes, declared: str | None = None) -> str:
    """The text of a whole file, with every line ending made `\\n`."""
    stream = io.BytesIO(data)
    with _as_text(stream, detect_encoding(stream, declared)) as text:
        return _tidy(text.read())


def decode_lines(stream: BinaryIO, limit: int) -> Iterator[str | None]:
    """Each line of a file of any size, or None in place of one longer than `limit`."""
    with _as_text(stream, detect_encoding(stream)) as text:
        while line := text.readline(limit + 1):
            if len(line) <= limit or line.endswith("\n"):
                yield _tidy(line)
                continue
            while line and not line.endswith("\n"):
                line = text.readline(_CHUNK)
            yield None


def detect_encoding(stream: BinaryIO, declared: str | None = None) -> str:
    """Trust a byte-order mark, then valid UTF-8, then what the file declares, then a guess."""
    stream.seek(0)
    head = stream.read(_CHUNK)
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    if wide := _unmarked_utf16(head):
        return wide
    # A stray control character or two is still text, and so is padding at the end.
    if len(_CONTROL.findall(head.rstrip(b"\0"))) > max(3, len(head) // 50):
        raise InputError("it holds binary data, not text")
    stream.seek(0)
    sample = _unless_utf8(stream)
    if sample is None:
        return "utf-8"
    return _usable(declared) or _guess(sample)


@contextmanager
def _as_text(stream: BinaryIO, encoding: str) -> Iterator[io.TextIOWrapper]:
    """`stream` from its start, as text. It is left open, to be read again."""
    stream.seek(0)
    text = io.TextIOWrapper(
        stream, encoding, "surrogateescape" if encoding == "utf-8" else "replace"
    )
    try:
        yield text
    finally:
        if not stream.closed:
            text.detach()


def _tidy(text: str) -> str:
    if not text.isascii():
        # A stray byte in UTF-8 was nearly always pasted in from a Windows-1252 file.
        if _STRAY_BYTE.search(text):
            text = text.translate(_WESTERN)
        # Files that were joined with `cat` have marks in the middle. macOS splits accents off.
        text = unicodedata.normalize("NFC", text.replace("\ufeff", ""))
    if "\x1b" in text:
        # A saved terminal session has colour codes, which would join the words that they touch.
        text = _COLOUR.sub("", text)
    return text.replace("\0", "").replace("\x1a", "")


def _unmarked_utf16(head: bytes) -> str | None:
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(1, len(head) / 8) and min(even, odd) < max(even, odd) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _unless_utf8(stream: BinaryIO) -> bytes | None:
    """None if the file is UTF-8, apart from stray bytes. Otherwise some lines that are not."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    valid = stray = 0
    sample = b""
    while chunk := stream.read(_CHUNK) + stream.readline(_CHUNK):
        if chunk.isascii():
            continue
        text = decoder.decode(chunk)
        found = len(_STRAY_BYTE.findall(text))
        stray += found
        valid += len(text) - len(text.encode("ascii", "ignore")) - found
        if len(sample) < _CHUNK:
            sample += b"".join(line for line in chunk.splitlines(True) if not line.isascii())
    stray += len(decoder.decode(b"", final=True))
    return None if valid >= stray else sample


def _usable(declared: str | None) -> str | None:
    """The declared encoding, if it exists and could have been read as ASCII to declare itself."""
    try:
        if declared is None or b"<meta>".decode(declared) != "<meta>":
            return None
        name = codecs.lookup(declared).name
    except (LookupError, ValueError):
        return None
    # As browsers do, read these labels as the supersets that their writers really used.
    wider = {"iso8859-1": "cp1252", "shift_jis": "cp932", "gb2312": "gb18030", "gbk": "gb18030"}
    return None if name in ("utf-8", "ascii") else wider.get(name, name)


def _guess(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    runs = [len(run) for run in _HIGH_RUN.findall(sample)]
    looks_latin = sum(length for length in runs if length > 2) < sum(runs) / 3
    # A few accents are too little to go on, and Windows-1252 is by far the likeliest source.
    if looks_latin and sum(runs) < 32:
        return "cp1252"
    common = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "koi8_r"]
    matches = from_bytes(
        sample, cp_isolation=[*common, "cp932", "euc_jp", "gb18030", "big5", "cp949"]
    )
    best = matches.best()
    if best is None:
        return "cp1252"
    western = (m for m in matches if "cp1252" in m.could_be_from_charset and m.chaos <= best.chaos)
    return "cp1252" if looks_latin and any(True for _ in western) else best.encoding
