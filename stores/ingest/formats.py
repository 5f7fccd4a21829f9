"""Chooses a file's format from its name."""

import os

_SUFFIXES = {
    "markdown": ".md .markdown .mdown .mkd .mdx",
    "rst": ".rst .rest",
    "html": ".html .htm .xhtml",
    "text": ".txt .text",
    "pdf": ".pdf",
    "jsonl": ".jsonl .ndjson",
    "json_array": ".json",
    "table": ".csv .tsv",
}
_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_BARE_NAMES = {"authors", "changelog", "changes", "copying", "install", "license", "news", "readme"}

RECORD_FORMATS = ("jsonl", "json_array", "table")
"""Formats in which each row is a document."""

SUPPORTED = ".md, .rst, .html, .txt, .pdf, .json, .jsonl, .csv and .tsv"


def format_of(name: str) -> str | None:
    """The name of the module in `readers` for this file name, or None if it is unsupported."""
    name = name.lower()
    if name.endswith(".rst.txt"):
        return "rst"
    return "text" if name in _BARE_NAMES else _BY_SUFFIX.get(os.path.splitext(name)[1])
