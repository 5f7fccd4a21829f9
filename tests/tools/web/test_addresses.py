"""The address policy. Even if it failed, nothing here could connect beyond our own servers."""

import ssl
from datetime import UTC, datetime, timedelta

import pytest

from frameweave.frames import UsageError
from frameweave.tools.web import PageError, PageReader

from .servers import PageServer, Reply, redirect

httpx2 = pytest.importorskip("httpx2", reason="needs the web extra")

PUBLIC = "93.184.216.34"
NOT_PUBLIC = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1
    192.0.0.192 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 168.63.129.16 ::1 :: fe80::1 fc00::1
    fec0::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::127.0.0.1 64:ff9b::a00:1 2002:7f00:1::
    2001::1 2001:db8::1
""".split()  # noqa: SIM905


class Network:
    """A resolver and a transport that open no socket."""

    def __init__(self, names=(), redirects=(), down=()):
        self.names, self.redirects, self.down = dict(names), dict(redirects), down
        self.lookups, self.requests = [], []

    async def resolve(self, host):
        self.lookups.append(host)
        if host not in self.names:
            raise OSError("no such name")
        answer = self.names[host]
        return answer() if callable(answer) else answer

    def handle(self, request):
        self.requests.append(request)
        if request.url.host in self.down:
            raise httpx2.ConnectError("refused")
        if location := self.redirects.get(request.url.path):
            return httpx2.Response(302, headers={"Location": location, "Set-Cookie": "a=b"})
        return httpx2.Response(200, text="Hello")

    @property
    def reached(self):
        return [request.url.host for request in self.requests]

    async def outcome(self, url, **options):
        transport = httpx2.MockTransport(self.handle)
        async with PageReader(resolver=self.resolve, transport=transport, **options) as reader:
            try:
                return (await reader.read(url)).text
            except PageError as error:
                return error.code


@pytest.mark.parametrize("address", NOT_PUBLIC)
async def test_private_addresses_are_refused_as_literal_name_and_redirect(address):
    literal = f"http://[{address}]/" if ":" in address else f"http://{address}/"
    network = Network(
        {"inner.test": [address], "outer.test": [PUBLIC]},
        {"/literal": literal, "/name": "//inner.test/"},
    )
    urls = (literal, "http://inner.test", "http://outer.test/literal", "http://outer.test/name")
    assert [await network.outcome(url) for url in urls] == ["blocked"] * 4
    assert network.reached == [PUBLIC, PUBLIC]


@pytest.mark.parametrize("host", ["2130706433", "0x7f.1", "127.1", "localhost"])
async def test_other_spellings_are_judged_by_what_they_resolve_to(host):
    network = Network({host: ["127.0.0.1"]})
    assert (await network.outcome(f"http://{host}/"), network.reached) == ("blocked", [])


@pytest.mark.parametrize("address", [PUBLIC, "2606:2800:220:1::1", "64:ff9b::5db8:d822"])
async def test_the_checked_address_is_the_one_connected_to(address):
    answers = iter([[address], ["127.0.0.1"]])
    network = Network({"example.test": lambda: next(answers)})
    assert await network.outcome("https://Example.test:8443/a?b=c") == "Hello"
    (request,) = network.requests
    assert (request.url.host, request.url.raw_path) == (address, b"/a?b=c")
    assert request.headers["Host"] == "example.test:8443"
    assert request.extensions["sni_hostname"] == "example.test"


async def test_a_name_that_changes_its_answer_is_caught_at_the_redirect():
    answers = iter([[PUBLIC], ["10.0.0.1"]])
    network = Network({"example.test": lambda: next(answers)}, {"/a": "/b"})
    assert (await network.outcome("http://example.test/a"), network.reached) == (
        "blocked",
        [PUBLIC],
    )


async def test_only_the_public_ones_of_several_addresses_are_tried():
    network = Network({"example.test": ["10.0.0.1", PUBLIC, "::1", "1.2.3.4"]}, down=[PUBLIC])
    assert await network.outcome("http://example.test") == "Hello"
    assert network.reached == [PUBLIC, "1.2.3.4"]


@pytest.mark.parametrize(
    "url", ["file:///notes.txt", "ftp://example.test/", "http://user:secret@example.test/", "http:"]
)
async def test_only_plain_web_addresses_are_read(url):
    network = Network({"example.test": [PUBLIC]}, {"/go": url.replace("http:", "https:")})
    assert await network.outcome(url) == "bad_url"
    assert await network.outcome("http://example.test/go") == "bad_url"
    assert network.reached == [PUBLIC]


async def test_an_allowed_origin_is_one_scheme_host_and_port():
    network = Network({"wiki.test": ["10.0.0.1"], "a.wiki.test": ["10.0.0.1"]})
    urls = [
        "http://WIKI.test:80/a",
        "https://wiki.test",
        "http://wiki.test:81",
        "http://a.wiki.test",
    ]
    outcomes = [await network.outcome(url, allow_origins=["http://wiki.test/"]) for url in urls]
    assert outcomes == ["Hello", "blocked", "blocked", "blocked"]
    with pytest.raises(UsageError, match="no path"):
        PageReader(allow_origins=["http://wiki.test/docs"])


async def test_without_public_other_names_are_not_even_looked_up():
    network = Network({"a.test": [PUBLIC], "b.test": [PUBLIC]}, {"/go": "http://b.test/"})
    options = {"allow_origins": ["http://a.test"], "public": False}
    assert await network.outcome("http://a.test/go", **options) == "blocked"
    assert network.lookups == ["a.test"]


async def test_an_unknown_name_is_unavailable():
    network = Network({"a.test": [PUBLIC]}, {"/go": "/there"})
    assert await network.outcome("http://a.test/go") == "Hello"
    assert await network.outcome("http://b.test") == "unavailable"


async def test_a_real_loopback_server_is_not_reached_unless_allowed(site, monkeypatch):
    with PageServer() as other:
        monkeypatch.setenv("HTTP_PROXY", other.url)
        url = site.serve("/go", redirect(other.url))
        for allowed, requests in (([], 0), ([site.url], 1)):
            async with PageReader(allow_origins=allowed) as reader:
                with pytest.raises(PageError, match="blocked"):
                    await reader.read(url)
            assert (len(site.requests), other.requests) == (requests, [])


def certificate_for(name, path):
    x509 = pytest.importorskip("cryptography.x509", reason="needs cryptography")
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    certificate = (
        x509.CertificateBuilder(
            subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + certificate.public_bytes(pem))
    return path


async def test_a_certificate_is_checked_against_the_name_each_time(tmp_path):
    certificate = certificate_for("good.test", tmp_path / "good.pem")
    serving, trusting = (
        ssl.SSLContext(p) for p in (ssl.PROTOCOL_TLS_SERVER, ssl.PROTOCOL_TLS_CLIENT)
    )
    serving.load_cert_chain(certificate)
    trusting.load_verify_locations(certificate)

    async def loopback(host):
        return ["127.0.0.1"]

    with PageServer(tls=serving) as site:
        site.serve("/", Reply("Hello", 200, "text/plain"))
        good, bad = (f"https://{name}.test:{site.port}" for name in ("good", "bad"))
        transport = httpx2.AsyncHTTPTransport(verify=trusting)
        options = {"resolver": loopback, "transport": transport, "public": False}
        async with PageReader(allow_origins=[good, bad], **options) as reader:
            assert (await reader.read(good)).text == "Hello"
            with pytest.raises(PageError, match="certificate"):
                await reader.read(bad)
