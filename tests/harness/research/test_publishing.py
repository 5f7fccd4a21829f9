"""Published files, `--verify`, and the command."""

import json
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from frameweave.cli import main
from frameweave.frames import CallError
from frameweave.harness.research import (
    Evidence,
    Failure,
    Finding,
    Location,
    Report,
    publishing,
    verify_report,
)
from frameweave.harness.research.markdown import render
from frameweave.harness.research.request import Mode

from .parts import REQUEST, asking, files_in


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def command(folder, out, tmp_path):
    def run(*more, request=REQUEST):
        (folder / "r.json").write_text(json.dumps(request))
        given = ["research", folder / "r.json", "--db", tmp_path / "runs.db", "--out", out, *more]
        return main([*map(str, given)])

    return run


def test_the_command_prints_what_it_publishes(command, out, capsys):
    assert command("--json") == 0
    assert json.loads(capsys.readouterr().out) == json.loads((out / "report.json").read_text())
    assert command() == 0
    assert "Logs are kept for 30 days.\n    policy.md, line 5" in capsys.readouterr().out
    assert main(["research", "--verify", str(out)]) == 0
    assert command(request=asking(id="b", query="zebra")) == 0
    assert main(["research", "--verify", str(out)]) == 0


@pytest.mark.parametrize(
    ("more", "changes", "status", "message"),
    [
        ([], {"documents": ["\x1b[2J.md"]}, 1, "\\x1b[2J.md: no such file"),
        ([], {"documents": ["../x.md"]}, 2, "outside"),
        ([], {"mode": "knowledge-base", "knowledge": "external"}, 2, "no targets"),
        (["--redis", "http://user:secret@x"], {}, 2, "redis"),
        (["--base-url", "x"], {}, 2, "needs --model"),
        (["--targets", "none.json"], {}, 2, "cannot read none.json"),
        (["--verify", "x"], {}, 2, "only a folder"),
    ],
)
def test_the_command_names_the_cause(command, capsys, more, changes, status, message):
    assert command(*more, request=REQUEST | changes) == status
    printed = capsys.readouterr()
    assert (printed.out, message in printed.err, "secret" in printed.err) == ("", True, False)


@pytest.mark.parametrize(
    ("pattern", "old", "new", "problem"),
    [
        ("snapshots/*", "operators", "strangers", "has been changed"),
        ("snapshots/*", "", None, "is missing"),
        ("report.json", '"quote": "Logs', '"quote": "Dogs', "not an exact part"),
        ("report.json", "30 days", "90 days", "not what its snapshot has"),
        ("report.json", '"source_id": "e1"', '"source_id": "e9"', "not in the evidence"),
        ("report.json", '"snapshot": "', '"snapshot": "../', "not a report"),
        ("report.json", "completed", "no-evidence", "does not fit"),
        ("report.json", '"start_line": 5', '"start_line": 4', "does not say"),
        ("report.md", "30 days", "90 days", "does not say"),
    ],
)
def test_tampering_is_found_and_a_rerun_mends_it(command, out, capsys, pattern, old, new, problem):
    command()
    before, (path,) = files_in(out), out.glob(pattern)
    path.unlink() if new is None else path.write_text(path.read_text().replace(old, new))
    assert main(["research", "--verify", str(out)]) == 1
    assert problem in capsys.readouterr().err
    assert (command(), files_in(out)) == (0, before)


def test_a_folder_with_no_report_is_bad_input(folder):
    assert main(["research", "--verify", str(folder)]) == 2


async def test_publishing_again_touches_nothing(research, out):
    await research.run(REQUEST, out=out)
    before = [path.stat().st_ino for path in sorted(out.rglob("*"))]
    await research.run(REQUEST, out=out)
    assert [path.stat().st_ino for path in sorted(out.rglob("*"))] == before


async def test_a_new_report_replaces_an_old_one_and_only_that(research, folder, out):
    await research.run(REQUEST, out=out)
    (out / "snapshots/notes.txt").write_text("mine")
    await research.run(asking(tenant="u", query="zebra"), out=out)
    assert {path.name for path in files_in(out)} == {"report.json", "report.md", "notes.txt"}
    assert verify_report(out) == []
    (folder / "report.md").write_text("My own report.")
    with pytest.raises(CallError, match="not part of a published report"):
        await research.run(REQUEST, out=folder)
    assert (folder / "report.md").read_text() == "My own report."


async def test_a_damaged_archive_is_not_published(research, store, out):
    hashed = (await research.run(REQUEST)).evidence[0].snapshot
    await store.memory.for_tenant("t").write(f"research:a:snapshot:{hashed}", "Other text.")
    with pytest.raises(CallError, match="damaged"):
        await research.run(REQUEST, out=out)
    assert not out.exists()


async def test_the_wait_for_another_publisher_ends(research, out, monkeypatch):
    monkeypatch.setattr(publishing, "LOCK_WAIT", 0.05)
    out.mkdir()
    with publishing._locked(out), pytest.raises(CallError, match="another process"):
        await research.run(REQUEST, out=out)


MARKUP = [
    "`",
    "```",
    "~~~",
    "\n",
    "\r",
    "# ",
    "<b>",
    "[a](b)",
    "![",
    "*",
    "_",
    "\\",
    "&lt;",
    " ",
    "a",
]


@given(st.lists(st.sampled_from(MARKUP)).map("".join))
def test_text_never_changes_the_markdowns_structure(text):
    def parse(text):
        item = Evidence("e1", "web", text, text, text, Location(), "0" * 64, ())
        rest = (item,), (Finding("e1", text),), (Failure("web", text, "x", text),)
        page = render(Report(text, "partial", text, (text,), *rest))
        blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page)
        return [token for block in blocks for token in block.children or [block]]

    def shape(tokens):
        return [token.type for token in tokens if token.type != "text"]

    tokens = parse(f"{text}x{text}")
    assert shape(tokens) == shape(parse("x"))
    if "\r" not in text:
        assert [t.content for t in tokens if t.type == "fence"] == [f"{text}x{text}\n"]
        assert tokens[1].content == " ".join(f"{text}x{text}".split())


@pytest.mark.parametrize("mode", get_args(Mode))
def test_each_mode_has_an_example_that_runs(mode, tmp_path):
    pytest.importorskip("trafilatura", reason="needs the web extra")
    script = Path(__file__).parents[3] / "examples/research" / f"{mode.replace('-', '_')}.py"
    assert f'"mode": "{mode}"' in script.read_text()
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("completed")
