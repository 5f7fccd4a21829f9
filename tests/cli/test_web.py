# ruff: noqa: F811 - a test names the fixtures that this module imports
import json

import pytest

from frameweave.cli import main
from frameweave.tools.web import WebHit
from frameweave.tools.web.scoping.packfiles import MAX_PACK_BYTES
from tests.tools.web.conftest import _web_extra, service, site  # noqa: F401
from tests.tools.web.servers import KEY, tavily_error

PACK = {
    "snapshot": {"patchStatus": "corrigé"},
    "options": {"maxQueries": 1.0},
    "questions": [
        {"id": "known", "question": "Patched?", "mappedProperty": "patchStatus"},
        {"id": "when", "question": "When was {{cveId}} fixed?", "record": {"cveId": "X1"}},
    ],
}


@pytest.fixture
def web(service, site, capsys, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    url = site.add("/a", "T", "X1 was fixed in December.")
    service.hits = [WebHit(url, "Title \u202e", "A [bold]snippet\x1b[2J")]

    def run(*arguments):
        status = main(["web", *map(str, arguments), "--provider=tavily", "--base-url", service.url])
        return status, *capsys.readouterr()

    return run


def test_one_question(web, site):
    status, out, _ = web("When was X1 fixed?")
    assert (status, out.isascii(), "\x1b" in out) == (0, True, False)
    assert "- A [bold]snippet" in out
    assert f"{site.url}/a" in out


def test_pages_are_read_only_from_allowed_origins(web, site):
    assert "not a public address" in web("X1", "--fetch-pages")[2]
    assert site.requests == []
    out = web("X1", "--fetch-pages", "--allow-origin", site.url, "--json")[1]
    assert json.loads(out)["context"]["findings"][0]["origin"] == "page"


def test_a_plan_needs_no_key_and_sends_nothing(web, service, monkeypatch):
    monkeypatch.delenv("TAVILY_API_KEY")
    status, out, _ = web("{{p}} news", "--plan", "--record", '{"p": "zlib"}', "--json")
    assert (status, json.loads(out)["queries"], service.requests) == (0, ["zlib news"], [])
    assert web("a")[::2] == (2, "frameweave: tavily needs a key: set TAVILY_API_KEY\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_pack(web, site, tmp_path, encoding):
    (path := tmp_path / "pack.json").write_text(json.dumps(PACK, ensure_ascii=False), encoding)
    status, out, _ = web("--pack", path, "--allow-origin", site.url)
    assert status == 0
    assert "patchStatus = 'corrigé'" in out
    assert "- X1 was fixed in December. [1] (page)" in out
    plans = json.loads(web("--pack", path, "--plan", "--json")[1])
    assert plans["when"]["queries"] == ["When was X1 fixed?"]


def test_remembering(web, tmp_path):
    runs = [web("a", "--db", tmp_path / "w.db", "--json", *f) for f in ([], [], ["--force-web"])]
    assert [json.loads(out)["status"] for _, out, _ in runs] == [
        "web",
        "resolved_from_cache",
        "web",
    ]


def test_a_failed_search(web, service):
    service.script.append(tavily_error(432, "Plan limit"))
    status, out, err = web("a", "--json")
    assert (status, json.loads(out)["error"]["reason"]) == (1, "search_failed")
    assert "Plan limit" in err


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("{", "line 1"),
        ("[]", "Expected `object`"),
        ('{"question": []}', "'question' is none of"),
        ('{"questions": [{"id": "a"}]}', "`question`"),
        ('{"questions": [{"id": "a", "question": "b"}, {"id": "a", "question": "c"}]}', "id 'a'"),
        ("[" * 100_000, "too deeply"),
        (" " * (MAX_PACK_BYTES + 1), "4 MiB"),
    ],
    ids=range(7),
)
def test_bad_packs(web, tmp_path, content, words):
    (path := tmp_path / "pack.json").write_text(content)
    status, out, err = web("--pack", path)
    assert (status, out) == (2, "")
    assert words in err


@pytest.mark.parametrize(
    "arguments", [[], [""], ["a", "--record", "[]"], ["--pack", "absent"], ["a", "--timeout", "0"]]
)
def test_bad_usage(web, service, arguments):
    assert (web(*arguments)[0], service.requests) == (2, [])


def test_json_leaves_out_what_does_not_apply(web, service, tmp_path):
    found = json.loads(web("a", "--json", "--request-id", "r1")[1])
    assert list(found) == ["request_id", "ok", "status", "context"]
    assert list(found["context"]) == ["summary", "summary_origin", "findings", "sources", "meta"]
    assert found["request_id"] == found["context"]["meta"]["request_id"] == "r1"
    service.hits = []
    assert list(json.loads(web("a", "--json")[1])["context"]) == ["findings", "sources", "meta"]
    missed = json.loads(web("", "--json")[1])
    assert list(missed) == ["request_id", "ok", "status", "error"]
    assert list(missed["error"]) == ["reason", "message"]
    (path := tmp_path / "pack.json").write_text(json.dumps(PACK))
    packed = json.loads(web("--pack", path, "--json", "--request-id", "r2")[1])
    assert (packed["request_id"], list(packed["pack"])) == ("r2", ["primary_question_id", "scopes"])


def test_every_option_can_be_given_and_a_flag_wins(web):
    options = '{"gapFill": true, "gap_type": "license", "max_queries": 3}'
    out = web("zlib", "--plan", "--json", "--options", options, "--max-queries", 1)[1]
    assert json.loads(out)["queries"] == ["zlib license"]
    for bad in ("{", "[]", '{"max_finding": 1}', '{"max_findings": 101}'):
        status, _, err = web("zlib", "--options", bad)
        assert (status, "options are not valid" in err) == (2, True)


def test_a_warning_is_given_once(web, service, site):
    service.hits = [WebHit(f"{site.url}/{n}") for n in range(3)]
    assert web("a", "--fetch-pages")[2].count("not a public address") == 1


def test_a_contact_reaches_the_service_and_the_pages(web, service, site, monkeypatch):
    web("X1", "--fetch-pages", "--allow-origin", site.url, "--contact", "ops@example.org")
    for request in service.requests[0], site.requests[0]:
        assert request.headers["User-Agent"].endswith(" (ops@example.org)")
    monkeypatch.setenv("FRAMEWEAVE_CONTACT", "two\nlines")
    status, _, err = web("X1")
    assert (status, "the contact must be one line" in err) == (2, True)
