"""Small office files, written for the tests."""

import io
from zipfile import ZIP_DEFLATED, ZipFile

_OOXML = "http://schemas.openxmlformats.org"
_WORD = f'xmlns:w="{_OOXML}/wordprocessingml/2006/main" xmlns:m="{_OOXML}/officeDocument/2006/math"'
_STYLES = {"Title": "Title", "H1": "heading 1", "H2": "heading 2", "Contents": "toc 1"}


def zipped(parts):
    with ZipFile(data := io.BytesIO(), "w", ZIP_DEFLATED) as package:
        for name, content in parts.items():
            package.writestr(name, content)
    return data.getvalue()


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text, style=None, more=""):
    styled = f'<w:pPr><w:pStyle w:val="{style}"/></w:pPr>' if style else ""
    return f"<w:p>{styled}{run(text)}{more}</w:p>"


def docx(*body, styles="", **parts):
    """`parts` has the content of `footnotes` or `comments`."""
    styles += "".join(
        f'<w:style w:type="paragraph" w:styleId="{key}"><w:name w:val="{name}"/></w:style>'
        for key, name in _STYLES.items()
    )
    parts |= {"document": f"<w:body>{''.join(body)}</w:body>", "styles": styles}
    return zipped({f"word/{n}.xml": f"<w:{n} {_WORD}>{xml}</w:{n}>" for n, xml in parts.items()})


def xlsx(sheets, edit=lambda book: None):
    """`sheets` maps a name to its rows, or to a dict from a place such as "C5" to a row."""
    import xlsxwriter

    options = {"in_memory": True, "default_date_format": "yyyy-mm-dd"}
    with xlsxwriter.Workbook(data := io.BytesIO(), options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if not isinstance(rows, dict):
                rows = {f"A{number}": row for number, row in enumerate(rows, 1)}
            for place, row in rows.items():
                sheet.write_row(place, row)
        edit(book)
    return data.getvalue()


def ods(*rows, manifest=""):
    """One sheet, `Stock`. A number in place of a row is that many blank rows."""

    def cell(value):
        if isinstance(value, str):
            kind = 'office:value-type="string"'
        else:
            kind = f'office:value-type="float" office:value="{value}"'
        return f"<table:table-cell {kind}><text:p>{value}</text:p></table:table-cell>"

    def row(values):
        if isinstance(values, int):
            repeated = f'table:number-rows-repeated="{values}"'
            return f"<table:table-row {repeated}><table:table-cell/></table:table-row>"
        return f"<table:table-row>{''.join(map(cell, values))}</table:table-row>"

    table = f'<table:table table:name="Stock">{"".join(map(row, rows))}</table:table>'
    body = f"<office:body><office:spreadsheet>{table}</office:spreadsheet></office:body>"
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": f"<manifest:manifest>{manifest}</manifest:manifest>",
            "content.xml": f"<office:document-content>{body}</office:document-content>",
        }
    )
