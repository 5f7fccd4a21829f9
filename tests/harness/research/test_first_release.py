"""Runs and a report folder written by the first release, which every later one must go on reading.

That release made the runs of `request_for`, stopped each after the stage that its id names, and
saved its memory records as tests/fixtures/research-1.json. It published report-1. Never write those
files again: if a test here fails, users' runs and reports have stopped working.
"""

import json
from pathlib import Path

import pytest

from frameweave.harness.research import Research, Row, verify_report
from frameweave.stores import open_store
from frameweave.testing import ScriptedModel
from frameweave.tools.web import Page, PageReader, WebHit, WebHits
from tests.stores.backends.postgres.server import postgres_server, postgres_url  # noqa: F401

from .parts import files_in

FIXTURES = Path(__file__).parents[2] / "fixtures"
ORIGIN = "https://docs.example.org"
QUOTES = ["Logs are kept for 30 days.", "Debug logs last a week.", "The vendor keeps logs."]
ANSWERS = {
    "plan": {"queries": ["logs"]},
    "quote": {"findings": [{"source_id": f"e{n}", "quote": q} for n, q in enumerate(QUOTES, 1)]},
}


def request_for(stage):
    return {
        "id": f"after:{stage}",
        "tenant": "t",
        "mode": "rewrite",
        "question": "How long are logs kept?",
        "vocabulary": ["logs", "lunch"],
        "documents": ["policy.md"],
        "knowledge": "both",
        "internal_knowledge_keys": ["knowledge:t:minutes"],
        "search_engine": "site",
        "allowed_origins": [ORIGIN],
    }


class Sources:
    """A search engine, a target and a site in one, which notes what it is asked for."""

    name = "site"

    def __init__(self):
        self.asked = []

    async def search(self, query, tenant=None, limit=None):
        self.asked.append("rows" if tenant else "hits")
        if tenant:
            return [Row("terms", "1", "text", QUOTES[2])]
        return WebHits((WebHit(f"{ORIGIN}/terms"),))

    async def read(self, url):
        self.asked.append("page")
        return Page(url, "Terms", "Access logs go to Łódź.", "text/html")


@pytest.fixture(params=["sqlite", "postgres"])
async def store(request):
    address = ":memory:" if request.param == "sqlite" else request.getfixturevalue("postgres_url")
    async with open_store(address) as store:
        for key, value in json.loads((FIXTURES / "research-1.json").read_bytes()).items():
            await store.memory.for_tenant("t").write(key, value)
        yield store


async def test_stopped_runs_resume_and_repeat_nothing(store, folder, tmp_path, monkeypatch):
    pytest.importorskip("httpx2", reason="needs the web extra")
    published = json.loads((FIXTURES / "report-1/report.json").read_bytes())
    for stage, fetches, steps in [
        ("request", ["hits", "page", "rows"], ["plan", "quote"]),
        ("queries", ["hits", "page", "rows"], ["quote"]),
        ("fetches", [], ["quote"]),
        ("evidence", [], ["quote"]),
        ("report", [], []),
    ]:
        sources, model = Sources(), ScriptedModel([json.dumps(ANSWERS[step]) for step in steps])
        monkeypatch.setattr(PageReader, "read", sources.read)
        research = Research(
            store, folder=folder, model=model, targets={"vendor": sources}, providers=[sources]
        )
        await research.run(request_for(stage), out=tmp_path / stage)
        assert (sorted(sources.asked), len(model.calls)) == (fetches, len(steps)), stage
        report = json.loads((tmp_path / stage / "report.json").read_bytes())
        assert report == published | {"request_id": f"after:{stage}"}
        assert verify_report(tmp_path / stage) == []
    assert files_in(tmp_path / "report") == files_in(FIXTURES / "report-1")


def test_a_published_report_still_verifies():
    assert verify_report(FIXTURES / "report-1") == []
