# ruff: noqa: F811 - a test names the fixtures that this module imports
import json

import pytest

from frameweave.stores.embeddings import OnnxEmbedder
from frameweave.stores.ingest.pipeline import files
from tests.stores.embeddings.test_embeddings import model_folder  # noqa: F401
from tests.stores.ingest.conftest import address, folder  # noqa: F401


@pytest.fixture
def report_pdf():
    from tests.stores.ingest.readers.test_pdf import make_pdf

    return make_pdf([["Cover"], ["Index"]])


async def test_a_pdf_of_one_byte_too_many(folder, report_pdf, monkeypatch):
    monkeypatch.setitem(files._LIMITS, "pdf", len(report_pdf))
    report = await folder.index({"fits.pdf": report_pdf, "past.pdf": report_pdf + b"\n"})
    assert await folder.ids() == ["fits.pdf"]
    assert [(n.source, "larger than" in n.reason) for n in report.reasons] == [("past.pdf", True)]


@pytest.mark.parametrize(("limit", "reasons"), [(10, []), (9, ["it holds more than 9 characters"])])
async def test_the_text_of_a_pdf(folder, report_pdf, monkeypatch, limit, reasons):
    monkeypatch.setattr("frameweave.stores.ingest.readers.pdf.FILE_LIMIT", limit)
    report = await folder.index({"a.pdf": report_pdf, "b.txt": "Other."})
    assert [note.reason for note in report.reasons] == reasons


async def test_warnings_past_the_limit_are_only_counted(folder):
    rows = (json.dumps({"id": str(n), "text": "a", "date": "soon"}) for n in range(1001))
    report = await folder.index({"a.jsonl": "\n".join(rows)})
    assert (report.added, report.warned, len(report.warnings)) == (1001, 1001, 1000)


async def test_what_follows_the_models_last_token_is_not_embedded(model_folder):
    embedder = OnnxEmbedder(model_folder, threads=1)
    texts = [f"{'word ' * count}{last}" for count in (5, 512) for last in ("cat", "bank")]
    short_cat, short_bank, long_cat, long_bank = await embedder.embed(texts)
    assert short_cat != pytest.approx(short_bank, abs=1e-4)
    assert long_cat == pytest.approx(long_bank, abs=1e-4)
