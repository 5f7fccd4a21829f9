"""A PostgreSQL server of the tests' own, on a free loopback port.

To use it elsewhere, import `postgres_server` and `postgres_url` into a conftest.py.
"""

import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


class PostgresServer:
    """Its superuser is `tester`. It can be stopped and started again, on the same port."""

    def __init__(self, programs, folder, *, durable):
        self.password = f"pw{secrets.token_hex(8)}"
        self._programs, self._folder, self._durable = programs, folder, durable
        self._numbers = itertools.count()
        self._process = None
        self._as_owner = {"cwd": folder}
        (folder / "password").write_text(self.password)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            for path in (folder, folder / "password"):
                shutil.chown(path, "nobody")
            self._as_owner |= {"user": "nobody", "group": folder.stat().st_gid, "extra_groups": []}
        options = ["--auth=scram-sha-256", "--pwfile=password", "--username=tester", "--no-sync"]
        made = subprocess.run(
            [programs / "initdb", *options, "--encoding=UTF8", "--no-locale", "data"],
            capture_output=True,
            text=True,
            **self._as_owner,
        )
        assert made.returncode == 0, made.stderr
        self.port = free_port()

    def url(self, database="postgres"):
        return f"postgresql://tester:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        """The address of an empty database."""
        name = f"test{next(self._numbers)}"
        run_sql(self.url(), f"CREATE DATABASE {name} STRATEGY file_copy {options}")
        return self.url(name)

    def start(self):
        import psycopg

        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "fsync": self._durable,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                [self._programs / "postgres", "-D", "data", *options], stderr=log, **self._as_owner
            )
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return psycopg.connect(self.url(), connect_timeout=5).close()
            except psycopg.OperationalError:
                time.sleep(0.02)
        raise RuntimeError(f"PostgreSQL did not start:\n{(self._folder / 'log').read_text()}")

    def stop(self, *, crash=False):
        """With `crash` there is no checkpoint, so the next start must recover from the log."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait(60)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def run_sql(url, query, *values):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(query, values or None)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def running_postgres(*, durable=False):
    """Skips the test if psycopg, the server or pgvector is missing."""
    pytest.importorskip("psycopg", reason="needs the 'postgres' extra")
    if (initdb := shutil.which("initdb")) is None:
        pytest.skip("needs PostgreSQL: there is no initdb on PATH")
    # Not under pytest's own folder, which `nobody` may not enter.
    with tempfile.TemporaryDirectory(prefix="frameweave-postgres-") as folder:
        server = PostgresServer(Path(initdb).resolve().parent, Path(folder), durable=durable)
        try:
            server.start()
            if not run_sql(
                server.url(), "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
            ):
                pytest.skip("needs pgvector: this PostgreSQL has no 'vector' extension")
            yield server
        finally:
            server.stop(crash=True)


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """The address of an empty database, which is dropped after the test."""
    url = postgres_server.new_database()
    yield url
    run_sql(postgres_server.url(), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
