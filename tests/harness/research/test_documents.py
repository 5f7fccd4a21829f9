"""Runs over documents, with no model."""

from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from frameweave.frames import CallError, InputError
from frameweave.harness.quoting import sentences
from frameweave.harness.research import Location, Research, evidence, gathering, texts
from frameweave.stores.ingest.readers import markdown

from .parts import POLICY, REQUEST, asking, quotes


async def test_the_sentence_that_answers_comes_first_with_its_place(research):
    report = await research.run(REQUEST)
    assert (report.status, report.queries, report.failures) == ("completed", ("logs",), ())
    assert quotes(report)[0] == "Logs are kept for 30 days."
    best = report.evidence[0]
    assert (best.id, best.source, best.uri, best.title) == ("e1", "document", "policy.md", "Policy")
    assert (best.location.start_line, best.location.end_line) == (5, 5)
    assert POLICY[best.location.start : best.location.end] == best.text
    assert best.snapshot == sha256(POLICY.encode()).hexdigest()


@pytest.mark.parametrize("query", ["zebra", "?!"])
async def test_nothing_is_invented_when_nothing_matches(research, query):
    report = await research.run(asking(query=query))
    assert (report.status, report.evidence, report.findings) == ("no-evidence", (), ())


async def test_a_heading_finds_the_text_below_it(research):
    report = await research.run(asking(question="Who has access?", query="access"))
    assert quotes(report) == ["Only operators may read the audit trail."]


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a.html", "<h1>Policy</h1>\n\n<p>Logs are <b>kept</b> for 30 days.</p>", 3),
        ("a.rst", "Policy\n======\n\nLogs are kept for 30 days.\n", 4),
        ("a.log", "\r\nLogs are kept for 30 days.\r\n", 2),
        ("cafe\u0301.txt", "Logs are kept for 30 days.", 1),
    ],
)
async def test_other_formats_cite_their_own_lines(research, folder, name, text, line):
    (folder / name).write_bytes(text.encode("utf-16"))
    report = await research.run(asking(documents=[name]))
    assert quotes(report) == ["Logs are kept for 30 days."]
    assert report.evidence[0].location.start_line == line


async def test_chinese_is_searched_and_split(research, folder):
    (folder / "zh.md").write_text("办公室九点开门。日志保留三十天。备份写入磁带。", "utf-8")
    report = await research.run(asking(documents=["zh.md"], question="日志保留多久", query="日志"))
    assert quotes(report) == ["日志保留三十天。"]


async def test_vocabulary_is_chosen_through_the_documents_words(research):
    asked = asking(query="", vocabulary=["payroll", "access", "deletion", "retention"])
    assert (await research.run(asked | {"mode": "rewrite"})).queries == ("retention",)
    report = await research.run(asked | {"mode": "expand", "id": "b"})
    assert report.queries == ("retention", "deletion")
    assert {"Logs are kept for 30 days.", "Old logs are erased every night."} <= {*quotes(report)}


async def test_every_place_of_an_exact_phrase(research, folder):
    text = "a.b c and a.b c\nA.B C, aXb c, c a.b\n\nc\nwrapped a.b\n  c\n" + "a.b c\n" * 30
    (folder / "p.md").write_text(text)
    asked = asking(mode="source-location", question=None, query="a.b c", documents=["p.md"])
    report = await research.run(asked)
    places = [(e.location.start_line, e.location.start_column) for e in report.evidence]
    assert places == [(1, 1), (1, 11), (5, 9), *((line, 1) for line in range(7, 37))]
    assert report.evidence[2].location.end_line == 6
    assert [f.source_id for f in report.findings] == [e.id for e in report.evidence]


async def test_a_link_cannot_lead_out_of_the_folder(research, folder):
    (folder.parent / "secret.md").write_text("Secret logs.")
    (folder / "link.md").symlink_to(folder.parent / "secret.md")
    with pytest.raises(InputError, match="leads outside"):
        await research.run(asking(documents=["policy.md", "link.md"], allow_partial=True))
    await research.run(REQUEST, stop_after="queries")  # The refusal did not use up the id.
    (folder / "policy.md").unlink()
    (folder / "policy.md").symlink_to(folder.parent / "secret.md")
    with pytest.raises(InputError, match="leads outside"):
        await research.run(REQUEST)


async def test_documents_need_a_folder(store):
    with pytest.raises(InputError, match="no folder"):
        await Research(store).run(REQUEST)


async def test_a_failed_source_fails_the_run_until_it_is_mended(research, folder):
    asked = asking(documents=["policy.md", "late.md"])
    with pytest.raises(CallError, match=r"late\.md: no such file") as failed:
        await research.run(asked)
    assert failed.value.code == "source_failed"
    (folder / "late.md").write_text("Late logs are kept too.")
    assert (await research.run(asked)).status == "completed"


async def test_partial_needs_permission_and_some_evidence(research, folder):
    (folder / "photo.md").write_bytes(bytes(range(256)) * 8)
    (folder / "loop.md").symlink_to("loop.md")
    (folder / "large.txt").write_text("x" * (texts.MAX_TEXT + 1))
    bad = ["gone.md", "large.txt", "loop.md", "photo.md", "x" * 300]
    asked = asking(documents=["policy.md", *bad], allow_partial=True)
    report = await research.run(asked)
    assert (report.status, [f.uri for f in report.failures]) == ("partial", bad)
    assert report.failures[1].code == "too_large"
    for changes in {"id": "b", "documents": bad}, {"id": "c", "query": "zebra"}:
        with pytest.raises(CallError, match="no evidence is left"):
            await research.run(asked | changes)


async def test_limits_on_evidence_places_and_total_size(research, folder):
    sections = (f"# {n}\n\nLogs {n}.\n\n" for n in range(evidence.MAX_EVIDENCE + 1))
    (folder / "policy.md").write_text("".join(sections))
    assert len((await research.run(REQUEST)).evidence) == evidence.MAX_EVIDENCE
    (folder / "policy.md").write_text("logs " * (evidence.MAX_PLACES + 1))
    with pytest.raises(InputError, match="more than 5,000 places"):
        await research.run(asking(id="b", mode="source-location"))
    names = [f"{n}.log" for n in range(gathering.MAX_TOTAL // texts.MAX_TEXT)]
    for name in names:
        (folder / name).write_text("x" * texts.MAX_TEXT)
    with pytest.raises(InputError, match="name fewer"):
        await research.run(asking(id="c", documents=[*names, "policy.md"]))


PIECES = ["# a", "## b", "\n", "\n\n", "- ", "```", "One. Two", " ", "x" * 900, "。", "===", "> "]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_passages_and_sentences_are_exact_parts_in_order(text):
    source = texts.SourceText("document", "a", "", markdown.read(text.encode()), Location())
    end = 0
    for passage in source.passages():
        assert end <= passage.start < passage.end
        end, part = passage.end, source.text[passage.start : passage.end]
        assert "".join("".join(sentences(part)).split()) == "".join(part.split()) != ""
        assert all(sentence in part for sentence in sentences(part))


async def test_a_pdf_cites_pages_and_has_a_limit(research, folder):
    from tests.stores.ingest.readers.test_pdf import make_pdf

    (folder / "a.pdf").write_bytes(make_pdf([["Cover"], [], ["Logs are kept for 30 days."]]))
    with (folder / "b.pdf").open("wb") as file:
        file.truncate(texts.MAX_PDF + 1)
    report = await research.run(asking(documents=["a.pdf", "b.pdf"], allow_partial=True))
    assert quotes(report) == ["Logs are kept for 30 days."]
    assert report.evidence[0].location.page == 3
    assert "larger than 64 MiB" in report.failures[0].message
