"""Passwords and TLS, against a server that insists on both."""

import shutil
import ssl
import subprocess

import pytest

pytest.importorskip("nats")

from frameweave import CallError, Text, ToolCall, source
from frameweave.combinators.nats import DurableEdge, remote

from .servers import Server


@pytest.fixture(scope="module")
def guarded(program, tmp_path_factory):
    if shutil.which("openssl") is None:
        pytest.skip("needs the openssl program")
    folder = tmp_path_factory.mktemp("tls")
    cert, key = str(folder / "cert.pem"), str(folder / "key.pem")
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    )
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*make.split(), *names, "-out", cert, "-keyout", key], check=True, capture_output=True
    )
    config = f"""
        tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{cert}", verify: true }}
        authorization {{ user: ada, password: sesame }}
    """
    with Server(folder, config) as server:
        tls = ssl.create_default_context(cafile=cert)
        tls.load_cert_chain(cert, key)
        yield f"127.0.0.1:{server.port}", cert, key, tls


async def test_credentials_and_tls_reach_the_client(guarded, subject, processes):
    host, cert, key, tls = guarded
    flags = "--tls-ca", cert, "--tls-cert", cert, "--tls-key", key
    worker = await processes.worker(
        "tests.combinators.nats.served:tools", f"tls://ada:sesame@{host}", subject, *flags
    )
    options = {"user": "ada", "password": "sesame", "tls": tls}
    async with remote(f"tls://{host}", subject, **options).open() as conn:
        assert (await conn.call(ToolCall("safe"))).value[0] == worker.pid
    edge = DurableEdge(f"tls://{host}", f"{subject}.edge", **options)
    sent = await (source([Text("secret")]) | edge.sink()).collect()
    assert await edge.source(until_empty=True).collect() == sent


@pytest.mark.parametrize(
    ("mistake", "words"),
    [({"password": "guess"}, "Authorization"), ({"tls": None}, "CERTIFICATE_VERIFY_FAILED")],
)
async def test_a_refusal_says_why(guarded, subject, mistake, words):
    host, _, _, tls = guarded
    options = {"user": "ada", "password": "sesame", "tls": tls, **mistake}
    with pytest.raises(CallError, match=words):
        await DurableEdge(f"tls://{host}", subject, **options).source().collect()
