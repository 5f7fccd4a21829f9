"""Who may see the live page, and the command's options."""

from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from frameweave.cli import main
from frameweave.cli.live.history import ScanHistory
from frameweave.cli.live.server import serving
from frameweave.frames import UsageError


@pytest.fixture(scope="module")
def address():
    with serving(ScanHistory(), "host.sock", 0, 1) as url:
        yield urlsplit(url)


@pytest.mark.parametrize(
    ("path", "host", "status"),
    [
        ("{}", "127.0.0.1:{}", 200),
        ("{}view?flow=old&open=x.y&at=99", "localhost:8080", 200),
        ("{}view?at=x", "localhost", 400),
        ("{}", "elsewhere.example:{}", 403),
        ("{}view", "127.0.0.1.elsewhere.example", 403),
        ("{}view", "", 403),
        ("/", "localhost", 404),
        ("/view", "localhost", 404),
        ("/wrong/view", "localhost", 404),
        ("{}../server.py", "localhost", 404),
    ],
)
def test_only_the_secret_address_on_loopback_is_answered(address, path, host, status):
    assert address.hostname == "127.0.0.1"
    with closing(HTTPConnection(address.netloc)) as client:
        client.request(
            "GET", path.format(address.path), headers={"Host": host.format(address.port)}
        )
        reply = client.getresponse()
        assert reply.status == status
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        assert (b"host.sock" in reply.read()) == (status == 200 and "view" in path)


def test_a_port_that_cannot_be_had_is_named(address):
    for port in address.port, 70_000:
        with pytest.raises(UsageError, match=f"port {port}"), serving(ScanHistory(), "", port, 1):
            pass


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("app:flow --web", "--web needs --attach"),
        ("--attach s --web --json", "takes no"),
        ("--attach s --web --interval 0", "--interval"),
        ("--attach s --port 8000", "--port needs --web"),
        ("--attach s --web", "cannot attach"),
    ],
)
def test_mistakes_are_named(arguments, words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["scan", *arguments.split()]) != 0
    assert words in capsys.readouterr().err
