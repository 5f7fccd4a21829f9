"""What the zipped office formats share: checks before parsing, and document properties."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from xml.etree import ElementTree
from zipfile import ZipFile

from frameweave.frames import InputError

from ..report import reason_for

UNPACKED_LIMIT = 256 << 20
"""The most bytes in all of a file's parts, pictures included."""
MARKUP_LIMIT = 32 << 20
"""The most bytes of XML in a document or a presentation, whose trees take many times that."""

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_LOCKED = "it is protected by a password"
_PROPERTIES = {
    "creator": "author", "created": "date", "description": "description", "keywords": "keywords",
}  # fmt: skip


@contextmanager
def open_package(data: bytes, kind: str, markup_limit: int = MARKUP_LIMIT) -> Iterator[ZipFile]:
    """Open a file that is safe to unpack. `kind` says what it should be, as in "a workbook".

    Raises:
        InputError: it is empty, locked, too large or damaged, or the block's parser failed on it.
    """
    if not data:
        raise InputError("it is empty")
    if data.startswith(_COMPOUND_FILE):
        old = "it is in the format of Office 2003: save it anew"
        raise InputError(old if is_old_format(data) else _LOCKED)
    with naming_damage(f"it is damaged, or not {kind}"), ZipFile(io.BytesIO(data)) as package:
        _check(package, markup_limit)
        yield package


def is_old_format(data: bytes) -> bool:
    """Whether it is from Office 2003 or before. Newer files use that container when encrypted."""
    return data.startswith(_COMPOUND_FILE) and "EncryptedPackage".encode("utf-16-le") not in data


@contextmanager
def naming_damage(reason: str) -> Iterator[None]:
    """Turn a parser's failure into an `InputError` that starts with `reason`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The parsers have no common base class.
        raise InputError(f"{reason}: {reason_for(error)[:200]}") from error
    except BaseException as error:
        # A panic in Rust is no `Exception`, and its class cannot be imported.
        if type(error).__name__ != "PanicException":
            raise
        raise InputError(reason) from error


def _check(package: ZipFile, markup_limit: int) -> None:
    parts = package.infolist()
    if any(part.flag_bits & 1 for part in parts):
        raise InputError(_LOCKED)
    if sum(part.file_size for part in parts) > UNPACKED_LIMIT:
        raise InputError(f"it unpacks to more than {UNPACKED_LIMIT >> 20} MiB")
    markup = [part for part in parts if part.filename.lower().endswith((".xml", ".rels"))]
    if sum(part.file_size for part in markup) > markup_limit:
        raise InputError(f"its text and layout unpack to more than {markup_limit >> 20} MiB")
    for part in markup:
        # Reading checks a part's stated size and checksum, which not every parser does.
        with package.open(part) as stream:
            while stream.read(1 << 20):
                pass
    with suppress(KeyError):
        if b"encryption-data" in package.read("META-INF/manifest.xml"):
            raise InputError(_LOCKED)


def properties(package: ZipFile) -> dict[str, str]:
    """The author, date, description and keywords. The title there is mostly a template's."""
    try:
        stated = ElementTree.fromstring(package.read("docProps/core.xml"))
    except (KeyError, ElementTree.ParseError):
        return {}
    found = {name: stated.findtext(f"{{*}}{tag}", "").strip() for tag, name in _PROPERTIES.items()}
    return {name: value for name, value in found.items() if value}
