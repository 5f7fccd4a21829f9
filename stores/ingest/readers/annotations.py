"""What people add to a PDF's page: the values of form fields, typed text and comments."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from pypdfium2 import raw

_NOTES = (raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_HIGHLIGHT)
_CHOICES = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_TYPED = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW


def annotation_lines(page: Any, form: Any) -> Iterator[str]:
    """A line for each filled-in field, as `label: value`, and for each note. Call under the lock.

    `form` is the document's form environment, or None if it has no form.
    """
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            if text := _shown(annotation, form):
                yield " ".join(text.split())
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _shown(annotation: Any, form: Any) -> str:
    kind = raw.FPDFAnnot_GetSubtype(annotation)
    if raw.FPDFAnnot_GetFlags(annotation) & _UNSEEN:
        return ""
    if kind in _NOTES:
        return _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if kind != raw.FPDF_ANNOT_WIDGET:
        return ""
    if form is None or raw.FPDFAnnot_GetFormFieldType(form, annotation) < 0:
        # Merging files often keeps the fields and loses the form that lists them.
        label, value = (_string(raw.FPDFAnnot_GetStringValue, annotation, k) for k in (b"T", b"V"))
        value = "" if value == "Off" or _is_orphan_password(annotation) else value
    else:
        label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
        label = label or _string(raw.FPDFAnnot_GetFormFieldName, form, annotation)
        value = _value(form, annotation)
    return f"{label.rstrip(': ')}: {value}".removeprefix(": ") if value.strip() else ""


def _value(form: Any, field: Any) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, field)
    if kind in _CHOICES:
        checked = raw.FPDFAnnot_IsChecked(form, field)
        return _string(raw.FPDFAnnot_GetFormFieldExportValue, form, field) if checked else ""
    flags = raw.FPDFAnnot_GetFormFieldFlags(form, field)
    if kind not in _TYPED or flags & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        return ""
    # A list shows an option's label, and stores its code.
    options = range(raw.FPDFAnnot_GetOptionCount(form, field))
    chosen = (n for n in options if raw.FPDFAnnot_IsOptionSelected(form, field, n))
    labels = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, field, n) for n in chosen)
    return labels or _string(raw.FPDFAnnot_GetFormFieldValue, form, field)


def _is_orphan_password(field: Any) -> bool:
    flags = ctypes.c_float()
    raw.FPDFAnnot_GetNumberValue(field, b"Ff", flags)
    return bool(int(flags.value) & raw.FPDF_FORMFLAG_TEXT_PASSWORD)


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    """Call one of PDFium's getters, which first say how many bytes of UTF-16 they will write."""
    size = getter(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
