"""A NATS server of the tests' own, and the processes that use it."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).parents[3]
PROGRAM = shutil.which("nats-server", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


class Server:
    """Listens on a free loopback port, and keeps that port and its files when restarted."""

    def __init__(self, folder, config=""):
        self.folder = Path(folder)
        self.port = -1  # The server chooses.
        (self.folder / "nats.conf").write_text(config)

    @property
    def url(self):
        return f"nats://127.0.0.1:{self.port}"

    def start(self):
        log = self.folder / "nats.log"
        log.write_text("")
        arguments = ["-a", "127.0.0.1", "-p", self.port, "-js", "-sd", self.folder, "-l", log]
        arguments += ["-c", self.folder / "nats.conf"]
        self.process = subprocess.Popen([PROGRAM, *map(str, arguments)])
        while "Server is ready" not in (text := log.read_text()):
            assert self.process.poll() is None, text
            time.sleep(0.01)
        self.port = int(text.split("client connections on 127.0.0.1:")[1].split()[0])

    def stop(self, *, kill=True):
        self.process.kill() if kill else self.process.terminate()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Cluster:
    """Three servers that are routed to each other, by name."""

    def __init__(self, folder):
        holders = [closed_port() for _ in range(3)]
        ports = [holder.getsockname()[1] for holder in holders]
        routes = ", ".join(f"nats://127.0.0.1:{port}" for port in ports)
        self.servers = {}
        for name, port, holder in zip("abc", ports, holders, strict=True):
            (folder / name).mkdir()
            cluster = f"name: test, listen: 127.0.0.1:{port}, routes: [{routes}]"
            self.servers[name] = Server(
                folder / name, f"server_name: {name}\ncluster {{{cluster}}}"
            )
            holder.close()

    @property
    def url(self):
        return ",".join(server.url for server in self.servers.values())

    def __enter__(self):
        with ExitStack() as stack:
            for server in self.servers.values():
                stack.enter_context(server)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


class Processes:
    """Python processes that are killed when the block ends."""

    def __init__(self):
        self._started = []

    async def python(self, *arguments, **settings):
        process = await asyncio.create_subprocess_exec(
            sys.executable, *map(str, arguments), cwd=ROOT, **settings
        )
        self._started.append(process)
        return process

    async def command(self, *arguments, env=None):
        main = "import sys; from frameweave.cli import main; sys.exit(main())"
        env = {**os.environ, **(env or {})}
        return await self.python("-c", main, *arguments, stderr=subprocess.PIPE, env=env)

    async def worker(self, target, url, subject, *more, env=None):
        arguments = target, "--nats", url, "--subject", subject, *more
        process = await self.command("worker", *arguments, env=env)
        line = await process.stderr.readline()
        assert line.startswith(b"serving"), line + await process.stderr.read()
        return process

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for process in self._started:
            if process.returncode is None:
                process.kill()
            await process.communicate()


def closed_port():
    """A socket that holds a port of ours without listening on it."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return holder


async def until(condition):
    """For what happens in another process, where no event can be shared."""
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)
