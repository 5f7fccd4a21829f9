import json
import socket
import stat
import sys
import tempfile
from pathlib import Path

import anyio
import pytest
from anyio.to_thread import run_sync

import frameweave as fw
from frameweave.cli import main
from frameweave.combinators.monitoring import scan_socket as attach
from frameweave.frames import InputError, UsageError
from tests.clocks import both_libraries  # noqa: F401
from tests.combinators.topology.parts import Hanging, found, states, stuck, texts

APP = """
from frameweave import *
print("importing")
flow = source([]) | stamp()
futile = flow | deduplicate()
duplex = Duplex()
def branches(): return tee(flow)
async def later(): return flow
def broken(): raise KeyError("API_KEY")
def leaves(): raise SystemExit(0)
number = 3
"""


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    """Real sockets need the real clock."""
    return request.param


@pytest.fixture
def app(tmp_path, monkeypatch):
    (tmp_path / "scanned_app.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield "scanned_app"
    sys.modules.pop("scanned_app", None)


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        yield Path(folder, "scan.sock")


@pytest.mark.parametrize("name", ["flow", "duplex", "branches", "later"])
def test_what_can_be_scanned(app, name, capsys):
    assert main(["scan", f"{app}:{name}", "--json", "--check"]) == 0
    assert len(json.loads(capsys.readouterr().out)["nodes"]) >= 2


@pytest.mark.parametrize(
    ("form", "start"),
    [("text", "node"), ("json", "{"), ("mermaid", "flowchart"), ("dot", "digraph"), ("html", "<!")],
)
def test_check_fails_on_a_finding_in_every_format(app, form, start, capsys):
    assert main(["scan", f"{app}:futile", "--format", form]) == 0
    assert capsys.readouterr().out.startswith(start)
    assert main(["scan", f"{app}:futile", "--format", form, "--check"]) == 1
    assert "can never drop" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "either"),
        ("scanned_app.py:flow", "not MODULE:NAME"),
        ("no_such_app:flow", "No module named"),
        ("scanned_app:nothing", "no attribute"),
        ("scanned_app:broken", "API_KEY"),
        ("scanned_app:leaves", "SystemExit"),
        ("scanned_app:number", "gives int"),
        ("scanned_app:flow --watch", "needs --attach"),
        ("--attach missing.sock", "cannot attach"),
        ("--attach missing.sock --watch --interval 0", "--interval"),
    ],
)
def test_bad_input(app, arguments, cause, capsys):
    assert main(["scan", *arguments.split()]) == 2
    assert cause in capsys.readouterr().err


async def test_attaching_shows_what_is_registered_while_it_runs(path):
    async with fw.scan_socket(path) as scans, (texts(3) | stuck()).stream() as out:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert (await run_sync(attach.fetch, path)).nodes == ()
        scans.show(out, name="chat")
        assert await run_sync(main, ["scan", "--attach", str(path), "--check"]) == 1
        async with Hanging().open() as conn:
            with scans.show(conn, name="tools"):
                both = await run_sync(attach.fetch, path)
            assert found(await run_sync(attach.fetch, path), "bottleneck") == [("stuck",)]
    assert found(both, "bottleneck") == [("chat:stuck",)]
    assert "tools:duplex" in states(both)
    assert not path.exists()


async def test_watching_goes_on_until_the_host_closes(path, capsys):
    class Counting:
        scans = 0

        def scan(self):
            self.scans += 1
            if self.scans == 3:
                enough.set()
            return fw.scan(texts(1))

    enough, target = anyio.Event(), Counting()
    arguments = ["scan", "--attach", str(path), "--watch", "--interval", "0.01"]
    async with anyio.create_task_group() as tasks, fw.scan_socket(path, target):
        tasks.start_soon(run_sync, main, arguments)
        await enough.wait()
    out, err = capsys.readouterr()
    assert out.count("texts") >= 2
    assert "has closed" in err


async def test_only_a_dead_socket_is_replaced(path):
    path.write_text("precious")
    with pytest.raises(UsageError, match="not a socket"):
        await fw.scan_socket(path).__aenter__()
    assert path.read_text() == "precious"
    path.unlink()
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
    async with fw.scan_socket(path):
        with pytest.raises(UsageError, match="already"):
            await fw.scan_socket(path).__aenter__()
        assert (await run_sync(attach.fetch, path)).nodes == ()


async def test_limits(path, monkeypatch):
    async with texts(1).stream() as out, fw.scan_socket(path, out):
        with pytest.raises(attach.HostBusyError, match="blocking its event loop"):
            attach.fetch(path, timeout=0.01)  # Called on the loop, it blocks the loop itself.
        clients = [await anyio.connect_unix(path) for _ in range(attach.MAX_CLIENTS + 1)]
        for client in clients:
            async with client:
                assert (await client.receive()).startswith(b'{"nodes"')
        monkeypatch.setattr(attach, "MAX_BYTES", 10)
        with pytest.raises(InputError, match="larger than"):
            await run_sync(attach.fetch, path)


async def test_on_a_terminal_lines_break_between_columns_and_words(path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "70")
    async with (texts(9) | stuck("a_stuck_stage")).stream() as out:
        await anyio.wait_all_tasks_blocked()
        topology = out.scan()
    monkeypatch.setattr("frameweave.cli.scan.fetch", lambda _: topology)
    assert await run_sync(main, ["scan", "--attach", str(path)]) == 0
    shown = capsys.readouterr().out
    assert shown.split() == str(topology).split()
    too_wide = [line for line in shown.splitlines() if len(line) > 70]
    assert all(" " not in line.strip() for line in too_wide)  # A long path stays whole.
    assert any(len(row) > 70 for row in str(topology).partition("\n\n")[0].splitlines())


def test_help_shows_only_defaults_that_say_something(capsys):
    assert main(["scan", "--help"]) == 0
    shown = " ".join(capsys.readouterr().out.replace("│", " ").split())
    assert "[default: 1.0]" in shown
    assert "False" not in shown
    assert "None" not in shown
