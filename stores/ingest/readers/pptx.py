"""PowerPoint presentations: each slide is a section, with its tables, charts and notes."""

import io
from collections.abc import Iterable, Iterator
from typing import Any

from frameweave.frames.errors import needs_extra

from ..structure.outline import Outline
from ..structure.pages import PageWriter
from .office import open_package, properties

with needs_extra("office"):
    from pptx import Presentation
    from pptx.oxml import parse_xml

_TITLES = ("title", "ctrTitle")
# What the template repeats on each slide, and on its page of notes.
_FURNITURE = ("dt", "ftr", "hdr", "sldNum", "sldImg")


class _TableText(str):
    """The text of a table, whose first line is repeated if it takes several passages."""


def read(data: bytes, encoding: str | None = None) -> Outline:
    """The outline of a presentation. Its pages are the slides, hidden ones included.

    Raises `InputError` as `open_package` does.
    """
    writer, titles, without_text = PageWriter(), [], []
    with open_package(data, "a presentation") as package:
        for number, slide in enumerate(Presentation(io.BytesIO(data)).slides, 1):
            title, blocks = _title_and_blocks(slide)
            titles.append(title)
            writer.links += (rel.target_ref for rel in slide.part.rels.values() if rel.is_external)
            if title or blocks:
                writer.heading(number, 1, title or f"Slide {number}")
            elif slide.element.find(".//{*}pic") is not None:
                without_text.append(str(number))
            for block in blocks:
                (writer.table if isinstance(block, _TableText) else writer.block)(number, block)
        outline = writer.outline()
        outline.fields = properties(package)
    outline.title = titles[0] if titles else ""
    if without_text:
        outline.warnings.append(f"these slides have only pictures: {', '.join(without_text)}")
    return outline


def _title_and_blocks(slide: Any) -> tuple[str, list[str]]:
    # The XML is walked, as python-pptx's shapes leave out SmartArt, equations and newer kinds.
    shapes = list(slide.element.iterfind("{*}cSld/{*}spTree/*"))
    heading = next((shape for shape in shapes if _placeholder(shape) in _TITLES), None)
    blocks = list(_blocks((shape for shape in shapes if shape is not heading), slide.part))
    if slide.has_notes_slide:
        page = slide.notes_slide
        if notes := "\n".join(_blocks(page.element.iterfind("{*}cSld/{*}spTree/*"), page.part)):
            blocks.append(f"Notes: {notes}")
    return "" if heading is None else " ".join(_text(heading).split()), blocks


def _blocks(shapes: Iterable[Any], part: Any) -> Iterator[str]:
    for shape in shapes:
        kind = shape.tag.rpartition("}")[2]
        if kind == "grpSp":
            yield from _blocks(shape.iterfind("*"), part)
        elif kind == "AlternateContent":
            yield from _blocks(shape.iterfind("{*}Choice[1]/*"), part)
        elif _placeholder(shape) not in _FURNITURE:
            described = shape.find("*/{*}cNvPr[@descr]")
            alt_text = "" if described is None else described.get("descr").strip()
            yield from filter(None, (_content(shape, part), alt_text))


def _content(shape: Any, part: Any) -> str:
    if (table := shape.find(".//{*}tbl")) is not None:
        rows = ([_text(cell) for cell in row.iterfind("{*}tc")] for row in table.iterfind("{*}tr"))
        return _TableText(_table(rows))
    if (chart := _related(shape.find(".//{*}chart"), "id", part)) is not None:
        return "\n".join(filter(None, (_text(chart), _table(_chart_rows(chart)))))
    diagram = _related(shape.find(".//{*}relIds"), "dm", part)
    return _text(shape if diagram is None else diagram)


def _related(reference: Any, attribute: str, part: Any) -> Any:
    """The XML of the part that an element refers to, or None if there is none."""
    for name, value in () if reference is None else reference.items():
        if name.endswith(f"}}{attribute}") and value in part.rels:
            return parse_xml(part.related_part(value).blob)
    return None


def _chart_rows(chart: Any) -> Iterator[list[str]]:
    """The categories, and then each series with its name."""
    shown: list[str] = []
    for series in chart.iterfind(".//{*}ser"):
        name, categories, values = (
            [value.text or "" for value in series.iterfind(f"{{*}}{tag}//{{*}}v")]
            for tag in ("tx", "cat", "val")
        )
        if categories != shown:
            yield ["", *(shown := categories)]
        yield [" ".join(name), *values]


def _table(rows: Iterable[list[str]]) -> str:
    return "\n".join(" | ".join(" ".join(c.split()) for c in row) for row in rows if any(row))


def _placeholder(shape: Any) -> str | None:
    found = shape.find("*/{*}nvPr/{*}ph")
    return None if found is None else str(found.get("type"))


def _text(element: Any) -> str:
    """The paragraphs below `element`, one to a line."""
    lines = (
        "".join(
            (piece.text or "") if piece.tag.endswith("}t") else "\n"
            for piece in paragraph.iter("{*}t", "{*}br")
        ).strip()
        for paragraph in element.iter("{*}p")
    )
    return "\n".join(filter(None, lines))
