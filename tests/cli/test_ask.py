import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import ANY

import pytest

from frameweave.cli import main
from frameweave.harness.tree_search.walk import MAX_QUERY
from frameweave.stores.ingest import PASSAGE_LIMIT

KETTLE = """\
# Kettle

## Filling

Fill the kettle with cold water up to the mark.

## Descaling

Descale it with vinegar once a month.
Rinse twice.
"""
DESCALING = {
    "status": "found",
    "text": "Descale it with vinegar once a month.\nRinse twice.",
    "path": ["kitchen", "kettle.md", "Kettle", "Descaling"],
    "citations": [{"source": "kitchen/kettle.md", "start_line": 9, "end_line": 10}],
    "lead": "Descale it with vinegar once a month.\nRinse twice.",
    "confidence": ANY,
    "alternatives": ANY,
}
NOTHING = {"status": "no_evidence", "text": "", "path": [], "citations": []}
NOTHING |= {"lead": "", "confidence": 0, "alternatives": []}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "manual"
    (folder / "kitchen").mkdir(parents=True)
    (folder / "kitchen/kettle.md").write_text(KETTLE)
    (folder / "hose.rst").write_text("Hose\n====\n\nDrain the hose before the first frost.\n")
    (folder / "lamp.html").write_text("<h1>Lamp</h1>\n<p>Unscrew the bulb to replace it.</p>\n")
    return folder


@pytest.fixture
def ask(capsys):
    def ask(*arguments, status=0):
        assert main(["ask", *map(str, arguments)]) == status
        return capsys.readouterr()

    return ask


def test_it_prints_the_passage_its_headings_and_its_lines(ask, folder):
    before = {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}
    assert ask(folder, "how do I descale it?").out == (
        "Descale it with vinegar once a month. Rinse twice.\n\n"
        "Kettle > Descaling\nkitchen/kettle.md:9-10\n"
    )
    assert {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]} == before


@pytest.mark.parametrize(
    ("question", "source", "line"),
    [("when do I drain the hose?", "hose.rst", 4), ("replace a bulb", "lamp.html", 2)],
)
def test_every_format_is_cited_by_line(ask, folder, question, source, line):
    (cited,) = json.loads(ask(folder, question, "--json").out)["citations"]
    assert cited == {"source": source, "start_line": line, "end_line": line}


def test_a_record_without_text_answers_with_its_title(ask, tmp_path):
    (tmp_path / "rows.csv").write_text("id,title\n1,Grafting quince\n2,Pruning figs\n")
    assert json.loads(ask(tmp_path, "figs", "--json").out)["text"] == "Pruning figs"


def test_no_evidence_is_not_a_failure(ask, folder):
    assert json.loads(ask(folder, "Who painted the Mona Lisa?", "--json").out) == NOTHING
    assert ask(folder, "Who painted the Mona Lisa?").out.startswith("No evidence")


def test_a_file_and_an_index_are_asked_like_a_folder(ask, folder, tmp_path, capsys):
    alone = json.loads(ask(folder / "kitchen/kettle.md", "vinegar", "--json").out)
    assert alone["citations"][0]["source"] == "kettle.md"
    index = tmp_path / "manual.index"
    assert main(["index", str(folder), "--db", str(index)]) == 0
    capsys.readouterr()
    assert json.loads(ask(index, "vinegar", "--json").out) == DESCALING
    assert "frameweave index --embed" in ask(index, "vinegar", "--embed", status=2).err
    assert json.loads(ask(index, "vinegar", "--json", "--filter", 'text("hose")').out) == NOTHING


def test_a_scan_shows_every_layer_and_keeps_json_pure(ask, folder):
    shown = ask(folder, "vinegar", "--scan").out
    for name in "questions", "router", "tree_recursive_search", "evaluate", "tree_store":
        assert name in shown
    out, err = ask(folder, "vinegar", "--scan", "--json")
    assert (json.loads(out), "tree_store" in err) == (DESCALING, True)


def test_queries_are_answered_in_order_and_a_bad_one_loses_no_other(ask, folder, tmp_path):
    texts = ["vinegar", "Mona Lisa", "a" * (MAX_QUERY + 1)] * 30
    queries = tmp_path / "queries.jsonl"
    queries.write_text("\n".join(json.dumps({"_id": n, "text": t}) for n, t in enumerate(texts)))
    lines = list(map(json.loads, ask(folder, "--queries", queries, status=1).out.splitlines()))
    assert [line.pop("query_id") for line in lines] == [str(n) for n in range(90)]
    assert (lines[::3], lines[1::3]) == ([DESCALING] * 30, [NOTHING] * 30)
    assert {line["error"]["code"] for line in lines[2::3]} == {"invalid_arguments"}


def test_deep_folders_long_passages_and_escapes_are_handled(ask, tmp_path):
    deep = tmp_path.joinpath(*"abcdefghijklmnopqrst")
    deep.mkdir(parents=True)
    (deep / "note.md").write_text("[red]\x1b]0;title\x07 " + "marmalade " * 2_000)
    assert len(json.loads(ask(tmp_path, "marmalade", "--json").out)["text"]) <= PASSAGE_LIMIT
    shown = ask(tmp_path, "red marmalade").out
    assert "[red]\\x1b]0;title" in shown
    assert len(shown.splitlines()) < 25
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing", "q"], "missing does not exist"),
        (["empty", "q"], "it is empty"),
        (["blank", "q"], "no text"),
        (["manual"], "give a question"),
        (["manual", " "], "give a question"),
        (["manual", "q", "--queries", "q.jsonl"], "not both"),
        (["manual", "--queries", "q.jsonl"], "q.jsonl"),
        (["manual", "a" * (MAX_QUERY + 1)], str(MAX_QUERY)),
        (["manual", "q", "--filter", "text("], "syntax error"),
        (["manual", "q", "--filter", 'text("absent")'], "no passage passes"),
        (["manual", "q", "--language", "elvish"], "no stemmer"),
        (["manual", "q", "--timeout", "0"], "--timeout"),
        (["manual", "q", "--base-url", "http://127.0.0.1/v1"], "needs --model"),
    ],
)
def test_bad_input_is_named(ask, folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder.parent)
    (folder.parent / "empty").mkdir()
    (folder.parent / "blank").mkdir()
    (folder.parent / "blank/a.md").touch()
    out, err = ask(*arguments, status=2)
    assert (out, message in err) == ("", True)


class Server(BaseHTTPRequestHandler):
    """Chat and embeddings, in the OpenAI format. The chat model is wordy, and wrong once."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        if self.path.endswith("embeddings"):
            data = [{"index": n, "embedding": vector(t)} for n, t in enumerate(request["input"])]
            kind, body = "application/json", json.dumps({"data": data})
        else:
            choice = {
                "index": 0,
                "delta": {"content": self.reply(request)},
                "finish_reason": "stop",
            }
            kind, body = "text/event-stream", f"data: {json.dumps({'choices': [choice]})}\n\n"
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def reply(self, request):
        if request["model"] == "mute":
            return "Hmm."
        prompt = request["messages"][1]["content"]
        if '"evidence"' in prompt:
            quote = "Use lemon juice." if request["model"] == "liar" else "a month. Rinse twice."
            sentence = {"text": "Monthly.", "source_id": "e1", "quote": quote}
            return json.dumps({"sentences": [sentence]})
        if "<passage>" in prompt:
            return f"```json\n{json.dumps({'answers': 'vinegar' in prompt})}\n```"
        if len(self.server.requests) == 1:
            return '{"choice": 0}'
        entry = next(e for e in prompt.splitlines() if "kitchen" in e[:12] or "Descaling" in e)
        return f'I would go for {{"choice": {entry[0]}}}.'

    def log_message(self, *arguments):
        pass


def vector(text):
    topics = [("vinegar", "limescale"), ("cold water",), ("hose",), ("bulb",), ("Mona",)]
    return [0.01 + any(word in text for word in topic) for topic in topics]


@pytest.fixture
def server(monkeypatch):
    pytest.importorskip("openai")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_a_model_finds_what_shares_no_word_with_the_question(ask, folder, server):
    options = "--json", "--base-url", server.url, "--model"
    assert json.loads(ask(folder, "limescale", "--json").out) == NOTHING
    found = json.loads(ask(folder, "limescale", *options, "wordy").out)
    said = {"text": "Monthly.", "quote": "a month.\nRinse twice."}
    assert found == DESCALING | {"statements": [said | {"citations": DESCALING["citations"]}]}
    assert [request["model"] for request in server.requests] == ["wordy"] * 5
    out, err = ask(folder, "limescale", *options, "mute", status=1)
    assert (out, "no usable reply in 3 attempts" in err) == ("", True)


def test_vectors_find_what_shares_no_word_with_the_question(ask, folder, server):
    options = "--json", "--embed-model", "openai:topics", "--embed-base-url", server.url
    assert json.loads(ask(folder, "limescale", *options).out) == DESCALING
    assert json.loads(ask(folder, "Mona Lisa", *options).out) == NOTHING


def test_a_question_without_quotes_or_before_the_path_gets_a_hint(ask, folder):
    assert "in quotes" in ask(folder, "how", "to", "descale", status=2).err
    assert "path comes first" in ask("how to descale?", folder, status=2).err


def test_a_written_answer_is_shown_with_its_quotes_unless_they_are_made_up(ask, folder, server):
    options = "limescale", "--base-url", server.url, "--model"
    assert ask(folder, *options, "wordy").out.startswith(
        'Monthly. [1]\n  [1] kitchen/kettle.md:9-10 "a month. Rinse twice."\n'
    )
    out, err = ask(folder, *options, "liar")
    assert ("Monthly" in out, "vinegar" in out) == (False, True)
    assert "no answer was written" in err
    assert "not an exact part" in err


def test_an_index_kept_with_db_embeds_only_what_changed(ask, folder, server, tmp_path):
    def embedded():
        texts = [text for request in server.requests for text in request["input"]]
        server.requests.clear()
        return [text for text in texts if not text.endswith("?")]

    options = "--json", "--db", tmp_path / "kept.db", "--embed-base-url", server.url
    ask(folder, "limescale?", *options, "--embed-model", "openai:topics")
    assert len(embedded()) == 4
    assert json.loads(ask(folder, "limescale?", *options).out) == DESCALING
    assert embedded() == []
    (folder / "hose.rst").write_text("Coil the hose.")
    (folder / "lamp.html").unlink()
    assert json.loads(ask(folder, "bulb?", *options).out) == NOTHING
    assert embedded() == ["hose\nCoil the hose."]


def test_db_is_not_made_in_vain_and_says_what_else_it_holds(ask, folder, tmp_path):
    db, other = tmp_path / "kept.db", tmp_path / "other"
    other.mkdir()
    assert "it is empty" in ask(other, "hose", "--db", db, status=2).err
    assert not db.exists()
    assert ask(folder, "hose", "--db", db).err == ""
    assert "an index already" in ask(db, "hose", "--db", db, status=2).err
    (other / "rake.md").write_text("Hang up the rake.")
    assert "holds 3 more documents" in ask(other, "rake", "--db", db).err


def test_slow_embedding_shows_progress_outside_a_terminal(ask, folder, server, monkeypatch):
    options = "vinegar", "--embed-model", "openai:topics", "--embed-base-url", server.url
    monkeypatch.setattr("frameweave.cli._terminal.SECONDS_BETWEEN_LINES", 0)
    assert "embedding: 4 of 4 passages" in ask(folder, *options).err


def test_the_extensions_that_were_passed_over_are_listed(ask, folder):
    (folder / "old.doc").touch()
    assert "[1 .doc]" in ask(folder, "vinegar").err


def test_a_misspelt_word_gets_a_suggestion(ask, folder):
    assert "did you mean: vinegar" in ask(folder, "vinnegar").err
    assert json.loads(ask(folder, "vinnegar", "--json").out)["did_you_mean"] == "vinegar"


def test_each_of_many_questions_gets_its_suggestion(ask, folder, tmp_path):
    queries = tmp_path / "asked.jsonl"
    queries.write_text('{"_id": "1", "text": "vinnegar"}\n{"_id": "2", "text": "vinegar"}\n')
    lines = ask(folder, "--queries", str(queries)).out.splitlines()
    assert [json.loads(line).get("did_you_mean") for line in lines] == ["vinegar", None]
