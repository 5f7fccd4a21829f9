"""Proxies, certificates, timeouts, cancellation and broken replies, for both adapters."""

import asyncio
import gzip
import socket
import ssl
from contextlib import aclosing, asynccontextmanager, suppress
from itertools import chain, repeat

import pytest

from frameweave.frames import Message, ModelCall, UsageError
from frameweave.harness import Agent, AnthropicModel, OpenAIModel

from .server import HI, ModelServer, Response, ask, event, plain, sse

pytest.importorskip("openai")
pytest.importorskip("anthropic")
trustme = pytest.importorskip("trustme")

pytestmark = pytest.mark.filterwarnings("error::ResourceWarning")

WORD = {"choices": [{"delta": {"content": "So"}}], "content_block": {"type": "text", "text": "So"}}
STOP = {"choices": [{"finish_reason": "stop"}], "delta": {"stop_reason": "end_turn"}}
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def ok(_body):
    return sse([WORD, STOP])


def chunk(*items):
    data = "".join(map(event, items)).encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


@pytest.fixture(params=[OpenAIModel, AnthropicModel])
def model_at(request):
    return lambda url, **options: request.param("m", base_url=url, **{"attempts": 1} | options)


@asynccontextmanager
async def listening(serve, tls=None):
    """A loopback server that calls `serve(head, reader, writer)`, and then hangs up."""

    async def accept(reader, writer):
        with suppress(OSError, EOFError, asyncio.CancelledError):
            await serve((await reader.readuntil(b"\r\n\r\n")).decode(), reader, writer)
        writer.close()

    async with await asyncio.start_server(accept, "127.0.0.1", 0, ssl=tls) as listener:
        yield f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's certificate for 127.0.0.1, from an authority in `SSL_CERT_FILE`."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return tls


@pytest.fixture
async def secure(tls):
    async with ModelServer().running(tls) as server:
        server.answer(ok)
        yield server


async def test_the_environments_certificates_are_trusted(secure, model_at):
    assert (await ask(model_at(secure.url))).value.content == "So"


@pytest.mark.parametrize("fault", ["authority", "name"])
async def test_a_wrong_certificate_gets_no_request(secure, model_at, fault, tmp_path):
    if fault == "authority":
        trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    url = secure.url.replace("127.0.0.1", "localhost") if fault == "name" else secure.url
    failure = (await ask(model_at(url))).error
    assert (failure.code, secure.bodies) == ("unavailable", [])
    assert "certificate verify failed" in failure.message


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
async def test_proxy_settings_are_read_at_each_open(server, model_at, monkeypatch, variable):
    async with ModelServer().running() as proxy:
        server.answer(ok)
        proxy.answer(ok)
        model = model_at(server.url)
        assert (await ask(model)).value.content == "So"
        monkeypatch.setenv(variable, proxy.url.replace("//", "//me:secret@"))
        for _ in range(2):
            assert (await ask(model)).value.content == "So"
            await proxy.client_left.wait()
            proxy.client_left.clear()
        monkeypatch.setenv("NO_PROXY", "example.org, 127.0.0.1")
        assert (await ask(model)).value.content == "So"
    assert proxy.paths == [server.url + path for path in server.paths]
    assert proxy.headers[0]["proxy-authorization"] == "Basic bWU6c2VjcmV0"
    assert not any("proxy-authorization" in headers for headers in server.headers)


async def test_https_goes_through_the_proxys_tunnel(secure, model_at, monkeypatch):
    heads, address = [], secure.url.removeprefix("https://")

    async def copy(reader, writer):
        while data := await reader.read(65_536):
            writer.write(data)
        writer.close()

    async def tunnel(head, reader, writer):
        heads.append(head)
        far_reader, far_writer = await asyncio.open_connection(*address.split(":"))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    async with listening(tunnel) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy}")
        assert (await ask(model_at(secure.url, api_key="sk-secret"))).value.content == "So"
    [head] = heads
    assert head.startswith(f"CONNECT {address} ")
    assert "sk-secret" not in head


async def test_direct_requests_are_made_by_aiohttp(server, model_at, monkeypatch):
    """The transport is set through private names, which a new SDK or httpx could drop."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delattr("httpx2.AsyncHTTPTransport.handle_async_request")
    server.answer(ok)
    assert (await ask(model_at(server.url))).value.content == "So"


async def test_calls_share_a_connection_which_closes_with_the_block(server, model_at):
    server.answer(lambda _: sse([WORD, STOP, {"type": "message_stop"}, "data: [DONE]\n\n"]))
    async with model_at(server.url).open() as conn:
        for _ in range(3):
            assert (await conn.call(ModelCall(HI))).value.content == "So"
    await server.client_left.wait()
    assert server.connections == 1


async def test_one_agent_runs_on_several_loops_and_keeps_no_cookies(server, model_at):
    reply = {"choices": [{"message": {"content": "So"}}], "content": [WORD["content_block"]]}
    server.answer(plain(reply, headers={"set-cookie": "a=b"}))
    agent = Agent(model_at(server.url))
    for _ in range(2):
        runs = [asyncio.to_thread(asyncio.run, agent.run("hi")) for _ in range(3)]
        assert [answer.content for answer in await asyncio.gather(*runs)] == ["So"] * 3
    assert not any("cookie" in headers for headers in server.headers)


@pytest.mark.parametrize("sent", [b"", HEAD, HEAD + chunk(WORD)], ids=["none", "head", "word"])
@pytest.mark.parametrize("code", ["cancelled", "timeout"])
async def test_a_call_that_is_stopped_hangs_up(model_at, sent, code):
    arrived, left = asyncio.Event(), asyncio.Event()

    async def stall(_head, reader, writer):
        writer.write(sent)
        arrived.set()
        with suppress(OSError):
            await reader.read()
        left.set()

    async with listening(stall) as address, model_at(f"http://{address}").open() as conn:
        request = ModelCall(HI, timeout=0.2 if code == "timeout" else None)
        call = asyncio.create_task(conn.call(request))
        if code == "cancelled":
            await arrived.wait()
            await asyncio.sleep(0.02)
            conn.cancel(request.call_id)
        assert (await call).error.code == code
        if arrived.is_set():
            await left.wait()


async def test_an_unread_stream_holds_the_server_back(server, model_at):
    written = 0

    def padded():
        nonlocal written
        for item in chain(repeat(WORD, 300), repeat(f": {'.' * 65_536}\n\n")):
            written += 1
            yield item

    server.answer(sse(padded()))
    async with model_at(server.url).open() as conn, conn.stream(ModelCall(HI)) as frames:
        await frames.receive()
        before = -1
        while before != written < 1000:
            before = written
            await asyncio.sleep(0.1)
    assert written < 1000


@pytest.mark.parametrize("whole", [True, False])
async def test_what_came_before_a_break_reaches_a_slow_reader(model_at, whole):
    reading, broken, texts = asyncio.Event(), asyncio.Event(), []

    async def break_off(_head, reader, writer):
        writer.write(HEAD + chunk(WORD))
        await reading.wait()
        writer.write(chunk(WORD, *[STOP] * whole))
        writer.write_eof()
        await reader.read()
        broken.set()

    async def slowly(delta):
        texts.append(delta.text)
        reading.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(broken.wait(), 1)

    async with listening(break_off) as address:
        result = await ask(model_at(f"http://{address}"), on_progress=slowly)
    assert texts == ["So", "So"]
    assert result.error is None if whole else result.error.code == "unavailable"


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("chunked", [True, False])
async def test_a_long_answer_outlasts_its_connection(tls, scheme, chunked):
    word, seen = WORD | {"padding": "." * 100}, []

    async def send(head, reader, writer):
        await reader.readexactly(int(head.lower().split("content-length:")[1].split()[0]))
        if chunked:
            writer.write(HEAD + chunk(word) * 2000 + chunk(STOP))
        else:
            writer.write(HEAD.replace(b"transfer-encoding: chunked", b"connection: close"))
            writer.write((event(word) * 2000 + event(STOP)).encode())

    async def slowly(delta):
        seen.append(delta)
        await asyncio.sleep(0.02 if len(seen) % 500 == 1 else 0)

    async with listening(send, tls if scheme == "https" else None) as address:
        model = OpenAIModel("m", base_url=f"{scheme}://{address}", attempts=1)
        assert (await ask(model, on_progress=slowly)).unwrap().content == "So" * 2000


@pytest.mark.parametrize(
    "pieces",
    [
        [],
        [b"not HTTP\r\n\r\n"],
        [b"HTTP/1.1 200 OK\r\nx: " + b"y" * 200_000 + b"\r\n\r\n"],
        [b"HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n{}"],
        [HEAD + b"zz\r\n"],
        [HEAD + chunk(WORD), b"zz\r\n"],
    ],
    ids=["nothing", "not http", "huge header", "short body", "bad chunk", "late bad chunk"],
)
async def test_broken_http_is_unavailable(model_at, pieces):
    async def send(_head, reader, writer):
        for piece in pieces:
            writer.write(piece)
            await asyncio.sleep(0.05)

    async with listening(send) as address:
        failure = (await ask(model_at(f"http://{address}", timeout=20))).error
    assert (failure.code, failure.retryable) == ("unavailable", True)
    assert address in failure.message


async def test_redirects_compression_and_large_requests_and_headers(server, model_at):
    body = gzip.compress((event(WORD) + event(STOP)).encode())
    headers = {"content-type": "text/event-stream", "content-encoding": "gzip", "x": "y" * 20_000}
    moved = Response([], 307, {"location": "/a%2Fb?c=%20"})
    server.answer(moved, Response([body[:20], body[20:]], headers=headers))
    question = Message("user", "x" * 3_000_000)
    assert (await ask(model_at(server.url), [question])).value.content == "So"
    assert server.paths[1] == "/a%2Fb?c=%20"
    assert server.bodies[0] == server.bodies[1]


def whole(_body):
    return sse([WORD, STOP, {"type": "message_stop"}, "data: [DONE]\n\n"])


@pytest.fixture
def patient(monkeypatch):
    """However loaded the machine is, a hang-up counts as prompt."""
    monkeypatch.setattr("frameweave.harness.models.direct._STALE_SECONDS", 60)


@pytest.mark.usefixtures("patient")
async def test_a_connection_that_the_server_was_closing_costs_no_attempt(server, model_at):
    """llama.cpp promises to keep a connection alive, and closes it just after each stream."""
    server.answer(whole, None, whole)
    async with model_at(server.url).open() as conn:
        for _ in range(2):
            assert (await conn.call(ModelCall(HI))).unwrap().content == "So"
    assert server.bodies[1] == server.bodies[2]


@pytest.mark.usefixtures("patient")
async def test_a_request_that_is_always_hung_up_on_is_resent_only_once(server, model_at):
    server.answer(whole)
    async with model_at(server.url).open() as conn:
        await asyncio.gather(*(conn.call(ModelCall(HI)) for _ in range(4)))
        server.answer(None)
        before = server.connections
        assert (await conn.call(ModelCall(HI))).error.code == "unavailable"
    assert (len(server.bodies), server.connections) == (4 + 2, before + 1)


@pytest.mark.parametrize("hang_up", ["on a new connection", "late"])
async def test_a_request_that_the_server_may_have_begun_is_not_resent(
    server, model_at, monkeypatch, hang_up
):
    late = hang_up == "late"
    monkeypatch.setattr("frameweave.harness.models.direct._STALE_SECONDS", 0 if late else 60)
    server.answer(*[whole] * late, None, whole)
    async with model_at(server.url).open() as conn:
        results = [await conn.call(ModelCall(HI)) for _ in range(1 + late)]
    assert results[-1].error.code == "unavailable"
    assert len(server.bodies) == len(results)


@pytest.mark.parametrize("sent", [b"", HEAD + chunk(WORD)], ids=["none", "word"])
async def test_a_stopped_call_does_not_wait_for_a_stuck_server_to_end_tls(tls, model_at, sent):
    def accept():
        peer = tls.wrap_socket(listener.accept()[0], server_side=True)
        peer.settimeout(10)
        peer.recv(1)
        peer.sendall(sent)
        return peer

    def read_to_the_end(peer):
        # Below TLS, so that the client's goodbye gets no reply.
        with suppress(ConnectionResetError):
            while socket.socket.recv(peer, 65_536):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        async with model_at(f"https://127.0.0.1:{listener.getsockname()[1]}").open() as conn:
            async with conn.stream(ModelCall(HI)) as frames:
                peer = await asyncio.to_thread(accept)
                if sent:
                    await frames.receive()
            with peer:
                await asyncio.to_thread(read_to_the_end, peer)


@pytest.mark.parametrize("change", ["the variable", "the file"])
async def test_certificates_are_read_at_each_open(secure, model_at, monkeypatch, tmp_path, change):
    right, wrong = tmp_path / "ca.pem", tmp_path / "wrong.pem"
    trustme.CA().cert_pem.write_to_path(wrong)
    model = model_at(secure.url)
    assert (await ask(model)).value.content == "So"
    if change == "the file":
        wrong.replace(right)
    else:
        monkeypatch.setenv("SSL_CERT_FILE", str(wrong))
    assert "certificate verify failed" in (await ask(model)).error.message


@pytest.mark.parametrize("content", [None, "not a certificate"])
async def test_an_unusable_certificate_file_is_named(
    secure, model_at, monkeypatch, tmp_path, content
):
    model, path = model_at(secure.url), tmp_path / "bad.pem"
    if content:
        path.write_text(content)
    with monkeypatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(path))
        with pytest.raises(UsageError, match=r"SSL_CERT_FILE.*bad\.pem"):
            await ask(model)
    assert (await ask(model)).value.content == "So"


@pytest.mark.parametrize("passes", range(8))
async def test_a_bad_chunk_is_a_read_error_at_whichever_pass_of_the_loop_it_is_met(passes):
    import httpx2

    from frameweave.harness.models.direct import _DirectTransport

    writers = []

    async def send(_head, reader, writer):
        writers.append(writer)
        writer.write(HEAD + chunk(WORD))
        await reader.read()

    async with listening(send) as address, _DirectTransport(False) as transport:
        timeouts = {"timeout": {"connect": None}}
        request = httpx2.Request("GET", f"http://{address}", extensions=timeouts)
        async with aclosing(await transport.handle_async_request(request)) as response:
            chunks = aiter(response.stream)
            await anext(chunks)
            writers[0].write(b"zz\r\n")
            for _ in range(passes):
                await asyncio.sleep(0)
            with pytest.raises(httpx2.ReadError):
                await anext(chunks)
