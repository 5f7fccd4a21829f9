import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from frameweave.cli import _queries, main
from frameweave.cli._terminal import WARNINGS_SHOWN
from frameweave.stores.backends.sqlite import files
from frameweave.stores.ingest.report import NOTES_KEPT

COMMAND = [sys.executable, "-c", "import sys, frameweave.cli as c; sys.exit(c.main())"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command on an index of two small files."""

    def run(*arguments, status=0):
        assert main([*arguments, "--db", "x.db"]) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    (tmp_path / "docs").mkdir()
    text = "# Café\n\nMoving values [red]x[/red] \x1b[2J.\n\n## More\n\nA value moves."
    (tmp_path / "docs/a.md").write_bytes(text.encode())
    (tmp_path / "docs/b.csv").write_text("id,title,text,year\n7,Boxes,Values in boxes,1975\n")
    assert run("index", "docs").out.startswith("2 added, 0 changed")
    return run


def test_index_reports_counts_and_reasons(run, tmp_path):
    (tmp_path / "docs/c.jsonl").write_text("oops\n" * (WARNINGS_SHOWN + 1))
    out, err = run("index", "docs", "--json")
    report = json.loads(out)
    assert (report["added"], report["unchanged"], report["skipped"]) == (0, 2, WARNINGS_SHOWN + 1)
    assert (report["reasons"][1]["source"], report["reasons"][1]["line"]) == ("c.jsonl", 2)
    assert err.startswith("frameweave: skipped c.jsonl, line 1: not JSON")
    assert err.splitlines()[WARNINGS_SHOWN].startswith("frameweave: skipped 1 more")
    assert sorted(os.listdir("docs")) == ["a.md", "b.csv", "c.jsonl"]


def test_search_gives_hits_as_json(run):
    out = run("search", "values?", "--filter", 'field("year", lt=2000)', "--explain", "--json").out
    [hit], plan = json.loads(out).values()
    keys = ("doc_id", "text", "source", "start_line", "end_line")
    assert [hit[key] for key in keys] == ["7", "Values in boxes\nyear: 1975", "b.csv", 2, 2]
    assert (hit["score"] > 0, plan["mode"]) == (True, "text")
    assert len(json.loads(run("search", "value", "--per-document", "1", "--json").out)["hits"]) == 2
    assert json.loads(run("search", "zebra", "--json").out) == {"hits": []}


def test_hits_are_highlighted_and_their_text_stays_text(run, monkeypatch):
    out = run("search", "red").out
    assert out.startswith("1. a.md:3  ")
    assert "   Café\n   Moving values [red]x[/red] \\x1b[2J." in out
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[1;33mMoving\x1b[0m values" in run("search", "move").out


def test_a_long_passage_is_shown_round_its_matches(run, tmp_path):
    (tmp_path / "docs/c.txt").write_text("filler " * 100 + "the zebra " + "filler " * 100)
    run("index", "docs")
    excerpt = run("search", "zebra").out.splitlines()[2].strip()
    assert excerpt.startswith("... filler")
    assert excerpt.endswith("filler ...")
    assert "zebra" in excerpt


def test_queries_give_one_object_a_line(run, tmp_path):
    queries = '{"_id": 1, "text": "boxes"}\r\n\r\n{"_id": "b", "text": "?"}\r\n'
    (tmp_path / "q.jsonl").write_bytes(queries.encode("utf-16"))
    answers = map(json.loads, run("search", "--queries", "q.jsonl").out.splitlines())
    assert [(answer["query_id"], len(answer["hits"])) for answer in answers] == [("1", 1), ("b", 0)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"_id": 1, "text": "x"}\n{"_id": 2}', "q.jsonl, line 2: expected an object"),
        ("\nplain words", "q.jsonl, line 2: JSON is malformed"),
        ("", "holds no queries"),
        (" " * ((1 << 20) + 1), "larger than 1 MiB"),
    ],
    ids=range(4),
)
def test_bad_queries_are_refused_before_any_is_run(run, tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(_queries, "FILE_LIMIT", 1 << 20)
    (tmp_path / "q.jsonl").write_text(content)
    out, err = run("search", "--queries", "q.jsonl", status=2)
    assert (out, message in err) == ("", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search"], "give a query"),
        (["search", "x", "--queries", "q"], "not both"),
        (["search", "--queries", "nowhere"], "No such file"),
        (["search", "x", "--limit", "0"], "limit must be at least 1"),
        (["search", "x", "--mode", "vector"], "--embed"),
        (["search", "x", "--filter", "txet('a')"], "text"),
        (["index", "nowhere"], "nowhere does not exist"),
    ],
)
def test_bad_usage_names_its_cause(run, arguments, message):
    assert message in run(*arguments, status=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["search", "x"], "there is no index"),
        (["index", "docs", "nowhere"], "nowhere does not exist"),
        (["index", "empty"], "it is empty"),
        (["index", "empty", "pictures"], "1 other format"),
        (["index", "pictures/a.png"], "files are read"),
        (["index", "docs", "--embed-base-url", "http://localhost"], "name it openai:"),
    ],
)
def test_a_refused_command_makes_no_index(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    for folder in ("docs", "empty", "pictures"):
        os.mkdir(folder)
    for file in ("docs/a.md", "pictures/a.png"):
        (tmp_path / file).write_text("words")
    assert main([*arguments, "--db", "x.db"]) == 2
    assert message in capsys.readouterr().err
    assert sorted(os.listdir()) == ["docs", "empty", "pictures"]


def test_an_emptied_folder_empties_its_index(run, tmp_path):
    for file in (tmp_path / "docs").iterdir():
        file.unlink()
    assert "2 removed" in run("index", "docs").out


def test_an_index_that_stays_locked_is_a_failure_with_a_message(run, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LOCK_TIMEOUT", 0.01)
    (tmp_path / "docs/c.md").write_text("More.")
    with closing(sqlite3.connect("x.db")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        out, err = run("index", "docs", status=1)
    assert (out, err) == ("", "frameweave: another process has been writing to x.db for too long\n")


def test_no_hits_names_a_condition_that_nothing_meets(run):
    err = run("search", "value", "--filter", 'and(heading("More"), field("Year", eq=1975))').err
    assert err == 'frameweave: no hits: nothing in the index passes field("Year", eq=1975)\n'
    assert run("search", "zebra", "--filter", 'heading("More")').err == "frameweave: no hits\n"


def test_an_ascii_terminal_gets_escapes_and_no_crash(run):
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    shown = subprocess.check_output([*COMMAND, "search", "red", "--db", "x.db"], env=environment)
    assert b"Caf\\xe9" in shown


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_is_shown_progress_on_stderr(run):
    screen, terminal = os.openpty()
    command = [*COMMAND, "index", "docs", "--db", "x.db", "--json"]
    out = subprocess.check_output(command, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    shown = os.read(screen, 65_536)
    os.close(screen)
    os.close(terminal)
    assert b"Indexing" in shown
    assert json.loads(out)["unchanged"] == 2


def test_a_file_with_no_heading_is_found_by_its_name(run, tmp_path):
    (tmp_path / "docs/parking-permits.txt").write_text("Ask at the front desk.")
    run("index", "docs")
    (hit,) = json.loads(run("search", "parking permit", "--json").out)["hits"]
    assert (hit["source"], hit["title"]) == ("parking-permits.txt", "parking permits")


def test_a_misspelt_word_gets_a_suggestion(run):
    assert run("search", "vaules").err == "frameweave: no hits\nframeweave: did you mean: values\n"
    assert json.loads(run("search", "boxes vaules", "--json").out)["did_you_mean"] == "boxes values"


def test_a_private_column_stays_out_until_the_options_are_reset(run):
    assert run("index", "docs", "--exclude-field", "year", "--code").err == ""
    for command in (("index", "docs"), ("ask", "docs", "boxes")):
        assert "the index remembers --exclude-field year --code (" in run(*command).err
        assert run("search", "1975").out == ""
    assert run("index", "docs", "--reset").err == ""
    assert "year: 1975" in run("search", "1975").out


def test_one_file_with_many_faults_does_not_hide_another(run, tmp_path):
    (tmp_path / "docs/c.jsonl").write_text("oops\n" * (NOTES_KEPT + 1))
    (tmp_path / "docs/z.md").write_text("")
    assert "skipped z.md: it holds no text" in run("index", "docs").err
