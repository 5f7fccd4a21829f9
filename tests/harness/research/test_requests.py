import json

import pytest

from frameweave.frames import InputError
from frameweave.harness.research import ResearchRequest, read_request
from frameweave.harness.research.request import LIST_LIMITS, TEXT_LIMITS

from .parts import REQUEST, asking

ORIGIN = "https://docs.example"


def test_spellings_of_one_request_have_one_digest():
    snake = asking(allow_partial=True, allowed_origins=[ORIGIN])
    camel = asking(documents=[".\\policy.md"], allowPartial=True, urls=[], knowledge=None)
    camel["allowedOrigins"] = ["HTTPS://docs.example:443/"]
    digest = ResearchRequest.parse(snake).digest
    assert ResearchRequest.parse(dict(reversed(camel.items()))).digest == digest
    assert ResearchRequest.parse(snake | {"query": "log"}).digest != digest


def test_a_mode_ignores_sources_that_it_does_not_use():
    full = asking(knowledge="both", searchEngine="brave", allowedOrigins=[ORIGIN], urls=[ORIGIN])
    assert ResearchRequest.parse(full).sources == (("policy.md",), (), False, (), "")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tenant": None}, "needs tenant"),
        ({"id": " "}, "needs id"),
        ({"id": 7}, "id must be text"),
        ({"mode": ["search"]}, "mode must be one of"),
        ({"question": ""}, "needs question"),
        ({"question": "\ud800"}, "Unicode text"),
        ({"documents": []}, "needs documents"),
        ({"documents": "policy.md"}, "must be a list"),
        ({"documents": [""]}, "is empty"),
        ({"document": []}, "did you mean 'documents'"),
        ({"allow_partial": "false"}, "true or false"),
        ({"allow_partial": True, "allowPartial": False}, "given twice"),
        ({"mode": "expand", "vocabulary": ["a", "a"]}, "two different"),
        ({"mode": "rewrite"}, "needs vocabulary"),
        ({"mode": "multi-source", "documents": []}, "needs a source"),
        ({"mode": "knowledge-base"}, "needs internal_knowledge_keys"),
        ({"mode": "knowledge-base", "internalKnowledgeKeys": ["knowledge:u:x"]}, "this tenant's"),
        ({"mode": "web-search", "search_engine": "brave"}, "needs allowed_origins"),
        ({"allowed_origins": [f"{ORIGIN}/path"]}, "has no path"),
        ({"mode": "web-read", "urls": [f"{ORIGIN}.org"], "allowed_origins": [ORIGIN]}, "outside"),
        *(
            ({"documents": [name]}, "outside the request's folder")
            for name in ("../x.md", "a/../../x.md", "..\\x.md", "/x.md", "C:\\x.md", "C:x.md")
        ),
        *(({name: "x" * (limit + 1)}, "the limit is") for name, limit in TEXT_LIMITS.items()),
        *(({name: ["x"] * (n + 1)}, "the limit is") for name, (n, _) in LIST_LIMITS.items()),
        *(({name: ["x" * (n + 1)]}, "the limit is") for name, (_, n) in LIST_LIMITS.items()),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        ResearchRequest.parse(REQUEST | changes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    text = json.dumps(asking(question="Café logs?"), ensure_ascii=False, indent=1)
    (tmp_path / "r.json").write_text(text, encoding, newline="\r\n")
    assert read_request(tmp_path / "r.json").question == "Café logs?"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not JSON"),
        ('{"id": "a",\n"x"}', "line 2"),
        ('{"id": "a", "id": "b"}', "'id' is given twice"),
        ("[]", "must be a JSON object"),
        pytest.param("[" * 500_000, "nested too deeply", id="deep"),
        pytest.param(" " * (2**20 + 1), "larger than 1 MiB", id="large"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=f"r.json.*{message}"):
        read_request(tmp_path / "r.json")
