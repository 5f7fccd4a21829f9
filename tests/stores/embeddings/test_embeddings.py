import gzip
import json
import math
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from frameweave.cli import main
from frameweave.frames import CallError, InputError, MissingExtraError, UsageError, WrongTypeError
from frameweave.stores import Document, Passage, Retriever, open_store
from frameweave.stores.embeddings import (
    FunctionEmbedder,
    OnnxEmbedder,
    OpenAIEmbedder,
    load_embedder,
)


async def lengths_later(texts):
    return [[len(text)] for text in texts]


@pytest.mark.parametrize(
    "fn",
    [lengths_later, lambda texts: lengths_later(texts), lambda texts: ([len(t)] for t in texts)],
)
async def test_any_function_embeds(fn):
    assert await FunctionEmbedder(fn, model="m").embed(["a", "bb"]) == [[1.0], [2.0]]


async def test_a_plain_function_runs_off_the_event_loop():
    embedder = FunctionEmbedder(lambda texts: [[threading.get_native_id()]], model="m")
    assert await embedder.embed(["a"]) != [[threading.get_native_id()]]


async def test_a_function_of_the_wrong_shape_is_told_so():
    with pytest.raises(WrongTypeError, match="list of numbers for each"):
        await FunctionEmbedder(lambda texts: [0.1, 0.2], model="m").embed(["a"])
    with pytest.raises(UsageError, match="1 vectors for 2 texts"):
        await FunctionEmbedder(lambda texts: [[0.1]], model="m").embed(["a", "b"])


class Endpoint(BaseHTTPRequestHandler):
    """Embeds a text as its counts of some letters: all of them for the model `wide`."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        letters = "abc" if body["model"] == "wide" else "ab"
        data = [
            {"index": index, "embedding": [text.count(letter) + 0.5 for letter in letters]}
            for index, text in enumerate(body["input"])
        ]
        usual = 200, json.dumps({"data": data[::-1]})
        if max(map(len, body["input"])) > 400:
            usual = self.server.too_long
        status, reply = (self.server.script or [usual]).pop(0)
        if status is None:
            return
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("retry-after-ms", "1")
        if isinstance(reply, bytes):
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.write(reply if isinstance(reply, bytes) else reply.encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    pytest.importorskip("openai", reason="needs the openai extra")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.requests, server.script = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


async def test_an_endpoint_gets_batches_and_its_vectors_are_put_in_order(server):
    server.script = [(429, "{}")]
    embedder = OpenAIEmbedder("m", base_url=server.url, api_key="key", batch_size=2)
    assert await embedder.embed(["a", "bb", ""]) == [[1.5, 0.5], [0.5, 2.5], [0.5, 0.5]]
    assert [body["input"] for *_, body in server.requests] == [["a", "bb"], ["a", "bb"], [" "]]
    assert server.requests[0][:2] == ("/v1/embeddings", "Bearer key")


async def test_an_endless_reply_is_refused(server):
    server.script = [(200, " " * (2**20 + 1))] * 3
    with pytest.raises(CallError, match="longer than 1,048,576 bytes"):
        await OpenAIEmbedder("m", base_url=server.url, batch_size=1).embed(["a"])


@pytest.mark.parametrize(
    ("script", "message", "retryable"),
    [
        ([(401, "bad key secret-key-1")], r"401: bad key \[key\]", False),
        ([(503, "<html>")] * 3, "503", True),
        ([(429, gzip.compress(b'{"error": {"code": "insufficient_quota"}}'))], "quota", False),
        ([(200, "<html>")], "holds no embeddings", False),
        ([(200, '{"data": []}')], "0 vectors for 1 texts", False),
    ],
)
async def test_an_endpoint_that_fails_says_how(server, script, message, retryable):
    server.script = list(script)
    with pytest.raises(CallError, match=message) as caught:
        await OpenAIEmbedder("m", base_url=server.url, api_key="secret-key-1").embed(["a"])
    assert caught.value.retryable == retryable


async def test_a_password_in_the_base_url_is_sent_and_never_shown(server):
    embedder = OpenAIEmbedder("m", base_url=server.url.replace("//", "//me:hunter2@"))
    await embedder.embed(["a"])
    assert server.requests[0][1] == "Basic bWU6aHVudGVyMg=="
    server.script = [(None, "")] * 3
    with pytest.raises(CallError, match="no answer from 127") as caught:
        await embedder.embed(["a"])
    assert "hunter2" not in caught.value.message


def test_an_index_keeps_its_model_until_told_to_change(server, tmp_path, monkeypatch, capsys):
    def run(*arguments, status=0):
        assert main([*arguments, "--db", "x.db", "--json"]) == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    at = ("--embed-base-url", server.url)
    (tmp_path / "a.txt").write_text("aaaa")
    run("index", ".")
    run("index", ".", "--embed-model", "openai:narrow", *at)
    (tmp_path / "b.txt").write_text("bbbb")
    assert "--reembed" in run("index", ".", "--embed-model", "openai:wide", *at, status=2).err
    assert "OPENAI_BASE_URL" in run("index", ".", status=2).err
    assert json.loads(run("index", ".", *at).out)["added"] == 1
    run("index", ".", "--embed-model", "openai:wide", "--reembed", *at)
    hits = json.loads(run("search", "b", "--mode", "vector", *at).out)["hits"]
    assert [hit["doc_id"] for hit in hits] == ["b.txt", "a.txt"]
    assert server.requests[-1][2]["model"] == "wide"

    server.requests.clear()
    out, err = run("search", "aaaa")
    assert "searching by text only" in err
    assert (len(json.loads(out)["hits"]), server.requests) == (1, [])
    run("search", "aaaa", "--mode", "hybrid", status=2)


@pytest.fixture(scope="module")
def model_folder():
    pytest.importorskip("onnxruntime", reason="needs the embed extra")
    from frameweave.stores.embeddings.local import DEFAULT_MODEL
    from frameweave.stores.embeddings.network import _from_hub

    try:
        return _from_hub(DEFAULT_MODEL)
    except InputError as error:
        pytest.skip(str(error))


async def test_the_local_model_knows_meaning_whatever_shares_its_batch(model_folder):
    embedder = OnnxEmbedder(threads=1)
    texts = ["word " * 2000, "A cat sleeps.", "", "Interest rates rose.", "The kitten naps \ud83d"]
    _, cat, _, rates, kitten = vectors = await embedder.embed(texts)

    def cosine(a, b):
        return math.fsum(x * y for x, y in zip(a, b, strict=True))

    assert cosine(cat, kitten) > 0.5 > 0.2 > cosine(cat, rates)
    assert [cosine(v, v) for v in vectors] == pytest.approx([1] * 5, abs=1e-4)
    from_folder = OnnxEmbedder(model_folder, threads=1)
    assert (await from_folder.embed([texts[1]]))[0] == pytest.approx(cat, abs=1e-4)


async def test_a_folder_without_a_model_says_what_it_needs(model_folder, tmp_path):
    with pytest.raises(InputError, match=r"needs tokenizer\.json"):
        await OnnxEmbedder(tmp_path).embed(["a"])
    shutil.copy(model_folder / "tokenizer.json", tmp_path)
    (tmp_path / "model.onnx").write_text("not a model")
    with pytest.raises(InputError, match="cannot load the model"):
        await OnnxEmbedder(tmp_path).embed(["a"])


def test_a_name_that_cannot_work_is_refused_at_once(monkeypatch):
    with pytest.raises(InputError, match="no folder"):
        load_embedder("./missing")
    with pytest.raises(UsageError, match="name it openai:m"):
        load_embedder("m", base_url="http://127.0.0.1/v1")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "frameweave.stores.embeddings.network", raising=False)
    with pytest.raises(MissingExtraError, match="'embed' extra"):
        OnnxEmbedder()


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (500, "input (612 tokens) is too large to process. increase the physical batch size"),
        (400, "input (612 tokens) is larger than the max context size (512 tokens). skipping"),
        (500, "the input length exceeds the context length"),
        (400, "This model's maximum context length is 8192 tokens, however you requested 9000"),
        (400, "Invalid 'input[1]': maximum input length is 8192 tokens."),
        (422, "`inputs` must have less than 512 tokens. Given: 612"),
        (413, ""),
    ],
)
async def test_only_a_text_that_is_too_long_is_shortened(server, caplog, status, message):
    server.too_long = status, json.dumps({"error": {"message": message}})
    texts = ["a", "a" * 100 + "b" * 900, "b" * 400, "bb"]
    first, long, *rest = await OpenAIEmbedder("m", base_url=server.url).embed(texts)
    assert [first, *rest] == [[1.5, 0.5], [0.5, 400.5], [0.5, 2.5]]
    assert long[0] == 100.5
    assert 200 < long[1] < 301
    sent = [tuple(body["input"]) for *_, body in server.requests]
    assert len(sent) == len(set(sent))
    assert "1 of 4 texts were too long" in caplog.text


async def test_shortening_ends_and_hides_no_other_fault(server):
    embedder = OpenAIEmbedder("m", base_url=server.url)
    server.script = [(400, "no such model")]
    with pytest.raises(CallError, match="no such model"):
        await embedder.embed(["a" * 100, "b"])
    server.script = [(400, "input is too long")] * 10
    with pytest.raises(CallError, match="too long"):
        await embedder.embed(["a" * 100])


async def test_queries_and_passages_get_their_own_prefixes(server):
    prefixes = {"query_prefix": "ask & find?\n", "passage_prefix": "text: "}
    embedder = OpenAIEmbedder("m", base_url=server.url, **prefixes)
    async with open_store(":memory:", embedder=embedder) as store:
        await store.put([Document("d", (Passage("abba"),))])
        await store.search("one")
        again = load_embedder((await store.info()).model, base_url=server.url)
        await Retriever(store, embedder=again, mode="vector")("two")
    sent = [(body["model"], *body["input"]) for *_, body in server.requests]
    assert sent == [("m", "text: abba"), ("m", "ask & find?\none"), ("m", "ask & find?\ntwo")]
    with pytest.raises(UsageError, match="not prefix"):
        load_embedder("openai:m?prefix=a", base_url=server.url)


async def test_a_function_gets_prefixes_and_a_subclass_still_sees_queries():
    class Doubled(FunctionEmbedder):
        async def embed(self, texts):
            return await super().embed([text * 2 for text in texts])

    embedder = FunctionEmbedder(lengths_later, model="m", query_prefix="q: ")
    assert (await embedder.embed_query("a"), await embedder.embed(["a"])) == ([4], [[1]])
    assert await Doubled(lengths_later, model="m").embed_query("a") == [2]


@pytest.fixture
def stating(model_folder, tmp_path):
    """Gives the local model a settings file, and returns its folder."""
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "tokenizer.json").symlink_to(model_folder / "tokenizer.json")
    (tmp_path / "model.onnx").symlink_to(model_folder / "onnx/model.onnx")

    def write(settings, name="1_Pooling/config.json"):
        (tmp_path / name).write_text(json.dumps(settings))
        return tmp_path

    return write


async def test_the_stated_pooling_is_used_or_refused(stating):
    async def vector(settings, **options):
        return await OnnxEmbedder(stating(settings), threads=1, **options).embed(["A cat."])

    first = await vector({"pooling_mode": "max"}, pooling="cls")
    assert first == await vector({"pooling_mode": "cls"})
    assert first == await vector({"pooling_mode_cls_token": True, "pooling_mode_max_tokens": False})
    assert first != await vector({"pooling_mode": ["mean"]})
    for lacking in {"pooling_mode": ["cls", "mean"]}, {"pooling_mode_lasttoken": True}:
        with pytest.raises(InputError, match=r"pools by (cls and mean|lasttoken)"):
            await vector(lacking)


async def test_the_stated_prompts_are_used_unless_replaced(stating):
    prompts = {"query": "query: ", "document": "passage: "}
    folder = stating({"prompts": prompts}, "config_sentence_transformers.json")
    bare = OnnxEmbedder(folder, threads=1, query_prefix="", passage_prefix="")
    stated = OnnxEmbedder(folder, threads=1)
    assert await stated.embed(["cat"]) == await bare.embed(["passage: cat"])
    assert await stated.embed_query("cat") == await bare.embed_query("query: cat")


async def test_tokens_match_a_paraphrase_better_than_another_subject(model_folder):
    texts = ["the faucet leaks", "Our tap drips all night.", "Taxes are due in April."]
    same, near, far = await OnnxEmbedder(model_folder).match_tokens(texts[0], texts)
    assert same == pytest.approx(1, abs=1e-3)
    assert near > far + 0.1
