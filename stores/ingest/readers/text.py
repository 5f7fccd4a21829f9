"""Plain text: paragraphs, after any mail-style headers."""

from ..decoding import decode
from ..structure.outline import Outline, paragraphs
from .headers import front_matter, mail_headers


def read(data: bytes, encoding: str | None = None) -> Outline:
    """The outline of a text file. Raises `InputError` if `data` is not text."""
    warnings: list[str] = []
    lines = decode(data, encoding, warnings.append).split("\n")
    fields, body = front_matter(lines)
    return Outline(
        lines=lines,
        parts=list(paragraphs(lines, body, len(lines))),
        fields=fields or mail_headers(lines),
        warnings=warnings,
    )
