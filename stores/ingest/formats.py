"""What a file's name says of its format, and of how to cite a place in it."""

import os
from collections.abc import Sequence

from frameweave.frames import Citation

_SUFFIXES = {
    "markdown": ".md .markdown .mdown .mkd .mdx",
    "rst": ".rst .rest",
    "html": ".html .htm .xhtml",
    "text": ".txt .text",
    "pdf": ".pdf",
    "jsonl": ".jsonl .ndjson",
    "json_array": ".json",
    "table": ".csv .tsv",
    "docx": ".docx .docm",
    "pptx": ".pptx .pptm",
    "workbook": ".xlsx .xlsm .xls .ods",
    "notebook": ".ipynb",
}
_BY_SUFFIX = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_BARE_NAMES = {"authors", "changelog", "changes", "copying", "install", "license", "news", "readme"}

RECORD_FORMATS = ("jsonl", "json_array", "table", "workbook")
"""Formats in which each row is a document."""

SUPPORTED = (
    ".md, .rst, .html, .txt, .pdf, .docx, .pptx, .ipynb, .json, .jsonl, .csv, .tsv, "
    ".xlsx, .xls and .ods"
)

_CODE_SUFFIXES = {
    "bash": ".sh .bash .zsh", "c": ".c", "cpp": ".h .cc .cpp .cxx .hh .hpp", "csharp": ".cs",
    "dart": ".dart", "elixir": ".ex .exs", "go": ".go", "java": ".java",
    "javascript": ".js .mjs .cjs .jsx", "julia": ".jl", "kotlin": ".kt .kts", "lua": ".lua",
    "perl": ".pl .pm", "php": ".php", "python": ".py .pyi", "r": ".r", "ruby": ".rb", "rust": ".rs",
    "scala": ".scala", "sql": ".sql", "swift": ".swift", "typescript": ".ts .mts .cts .tsx",
    "zig": ".zig",
}  # fmt: skip
LANGUAGES = {suffix: name for name, listed in _CODE_SUFFIXES.items() for suffix in listed.split()}
"""Pygments' name for the language of each kind of source file."""


def format_of(name: str, *, code: bool = False) -> str | None:
    """The name of the module in `readers` for this file name, or None if it is unsupported.

    Source files are supported only with `code`.
    """
    name = name.lower()
    if name.endswith(".rst.txt"):
        return "rst"
    if code and os.path.splitext(name)[1] in LANGUAGES:
        return "code"
    return "text" if name in _BARE_NAMES else _BY_SUFFIX.get(os.path.splitext(name)[1])


def page_name(source: str) -> str:
    """What a passage's `page` counts in this file."""
    return {"pptx": "slide", "notebook": "cell"}.get(format_of(source) or "", "page")


def line_range(source: str, first: int, last: int | None) -> str:
    """A passage's lines in words, such as `lines 3-5`. Those of a Word document are paragraphs."""
    unit = "paragraph" if format_of(source) == "docx" else "line"
    return f"{unit} {first}" if last in (first, None) else f"{unit}s {first}-{last}"


def named_place(cited: Citation, path: Sequence[str]) -> str | None:
    """A place that is not a line, such as `a.pptx, slide 3`. `path` is as in a hit."""
    source, line, page = cited.source, cited.start_line, cited.page
    if page is not None:
        return f"{source}, {page_name(source)} {page}"
    if line is not None and format_of(source) == "docx":
        return f"{source}, {line_range(source, line, cited.end_line)}"
    if line is None or format_of(source) != "workbook":
        return None
    # A row's path ends in its sheet and its own name.
    return f"{source}, sheet {path[-2]}, row {line}" if len(path) > 1 else f"{source}, row {line}"
