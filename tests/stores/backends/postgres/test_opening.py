import asyncio
import logging
import socket
import sys
import traceback
from pathlib import Path

import pytest

from frameweave.frames import InputError, MissingExtraError, UsageError
from frameweave.stores import StoreFormatError, StoreUnavailableError, open_store
from frameweave.stores.backends.addresses import shown
from frameweave.testing.store_checks.common import WordEmbedder, found, note

from .server import free_port, run_sql

pytest.importorskip("psycopg", reason="needs the 'postgres' extra")

SECRET = "hunter2"


async def refusal(address, kind, words, **options):
    with pytest.raises(kind, match=words) as caught:
        async with open_store(address, **options):
            pass
    return caught.value


def everything_said(error):
    return "".join(traceback.format_exception(error)) + repr(error)


def contents(url):
    relations = "SELECT oid::regclass::text FROM pg_class ORDER BY 1"
    return run_sql(url, relations), run_sql(url, "SELECT extname FROM pg_extension ORDER BY 1")


async def test_workers_that_start_together_make_one_schema(postgres_url):
    async def work(name):
        async with open_store(postgres_url) as store:
            await store.put([note(name, "tape", path=("shared", name))])

    await asyncio.gather(*map(work, "abcdefgh"))
    async with open_store(postgres_url.replace("postgresql:", "postgres:"), create=False) as store:
        assert sorted(await found(store, filter='leaf_scope(path="shared")')) == list("abcdefgh")
    assert run_sql(postgres_url, "SELECT count(*) FROM frameweave.frameweave_format") == [(1,)]


async def test_without_create_nothing_is_made(postgres_url):
    before = contents(postgres_url)
    await refusal(postgres_url, InputError, "there is no index at postgresql://127", create=False)
    assert contents(postgres_url) == before


@pytest.mark.parametrize(
    "table",
    [
        "documents AS SELECT 1 AS mine",
        "frameweave_format AS SELECT 'one' AS version",
        "frameweave_format (version integer)",
    ],
)
async def test_a_foreign_schema_is_refused_untouched(postgres_url, table):
    run_sql(postgres_url, f"CREATE SCHEMA frameweave; CREATE TABLE frameweave.{table}")
    before = contents(postgres_url)
    await refusal(postgres_url, StoreFormatError, "is not a frameweave index")
    assert contents(postgres_url) == before


@pytest.mark.parametrize(("version", "words"), [(99, "newer format .99."), (0, "older format")])
async def test_another_format_is_refused_untouched(postgres_url, version, words):
    async with open_store(postgres_url) as store:
        await store.put([note("a", "tape")])
    run_sql(postgres_url, "UPDATE frameweave.frameweave_format SET version = %s", version)
    last_write = "SELECT xmin::text FROM frameweave.state"
    before = contents(postgres_url), run_sql(postgres_url, last_write)
    await refusal(postgres_url, StoreFormatError, words)
    assert (contents(postgres_url), run_sql(postgres_url, last_write)) == before


async def test_a_missing_table_is_called_damage(postgres_url):
    async with open_store(postgres_url) as store:
        run_sql(postgres_url, "DROP TABLE frameweave.postings")
        with pytest.raises(StoreFormatError, match=r"is damaged.*postings"):
            await store.search("tape")


async def test_other_tables_are_left_alone_and_pgvector_is_found_anywhere(postgres_url):
    run_sql(postgres_url, "CREATE TABLE documents AS SELECT 'mine' AS text")
    run_sql(postgres_url, 'CREATE SCHEMA "Odd; ""one"; CREATE EXTENSION vector SCHEMA "Odd; ""one"')
    async with open_store(postgres_url, embedder=WordEmbedder()) as store:
        await store.put([note("a", "kitten")])
        assert await found(store, "cat") == ["a"]
    assert run_sql(postgres_url, "SELECT * FROM documents") == [("mine",)]


async def test_a_server_without_pgvector(postgres_url):
    if not run_sql(postgres_url, "SELECT 1 FROM pg_settings WHERE name = 'extension_control_path'"):
        pytest.skip("only PostgreSQL 18 and later can be told to look elsewhere for extensions")
    before = contents(postgres_url)
    address = f"{postgres_url}?options=-cextension_control_path%3D/nonexistent"
    await refusal(address, InputError, "lacks pgvector")
    assert contents(postgres_url) == before


async def test_a_plain_user_needs_the_extension_and_an_empty_schema(postgres_url, postgres_server):
    run_sql(postgres_url, f"CREATE USER plain PASSWORD '{postgres_server.password}'")
    address = postgres_url.replace("tester:", "plain:")
    await refusal(address, InputError, "have a superuser run `CREATE EXTENSION vector`")
    run_sql(postgres_url, "CREATE EXTENSION vector")
    await refusal(address, StoreUnavailableError, "permission denied")
    run_sql(postgres_url, "CREATE SCHEMA frameweave AUTHORIZATION plain")
    async with open_store(address) as store:
        await store.put([note("a", "tape")])


async def test_a_reader_can_search_and_is_told_that_it_cannot_write(postgres_url, postgres_server):
    async with open_store(postgres_url) as store:
        await store.put([note("a", "tape")])
    password = postgres_server.password
    run_sql(postgres_url, f"CREATE USER reader PASSWORD '{password}' IN ROLE pg_read_all_data")
    async with open_store(postgres_url.replace("tester:", "reader:")) as store:
        with pytest.raises(StoreUnavailableError, match="permission denied") as caught:
            await store.delete(["a"])
        assert not caught.value.retryable
        assert await found(store, "tape") == ["a"]


async def test_a_server_that_is_down():
    place = f"127.0.0.1:{free_port()}/db"
    for address in (f"postgresql://me:{SECRET}@{place}", f"postgresql://{place}?password={SECRET}"):
        words = f"cannot connect to postgresql://{place}: Connection refused"
        error = await refusal(address, StoreUnavailableError, words)
        assert error.retryable
        assert SECRET not in everything_said(error)


async def test_a_server_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db?connect_timeout=2"
        await refusal(address, StoreUnavailableError, "timeout")


async def test_a_wrong_password_or_database(postgres_server, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "psycopg")
    password = postgres_server.password
    wrong = postgres_server.url().replace(password, SECRET)
    errors = [
        await refusal(wrong, InputError, "password authentication failed"),
        await refusal(postgres_server.url("absent"), InputError, '"absent" does not exist'),
    ]
    said = "".join(map(everything_said, errors)) + caplog.text
    assert caplog.text
    assert SECRET not in said
    assert password not in said


@pytest.mark.parametrize(
    "rest",
    [
        "me:a@{secret}@{place}",
        "me:{secret}/a@{place}",
        "me:1/{secret}@{place}",
        "me:a?{secret}@{place}",
        "me:{secret}%zz@{place}",
        "me:{secret} a@{place}",
        "me:{secret}\0@{place}",
        "me:{secret}\udc80@{place}",
        "me:{secret}/db",
        "{place}?password=a@{secret}",
        "{place}?password=a&{secret}",
        "{place}?{secret}=1",
    ],
)
async def test_a_badly_written_address_is_refused_unquoted(rest, monkeypatch):
    monkeypatch.setattr("psycopg.AsyncConnection.connect", lambda **_: pytest.fail("connected"))
    address = "postgresql://" + rest.format(secret=SECRET, place=f"127.0.0.1:{free_port()}/db")
    error = await refusal(address, InputError, "write @ as %40")
    assert SECRET not in everything_said(error) + shown(address)


@pytest.mark.parametrize(
    "spell",
    [Path, str.upper, " {}".format, lambda address: address.replace(":", "+psycopg:", 1)],
)
async def test_a_near_miss_is_not_taken_for_a_file(spell):
    address = spell(f"postgresql://me:{SECRET}@127.0.0.1:{free_port()}/db")
    error = await refusal(address, UsageError, "postgresql://")
    assert SECRET not in everything_said(error).lower()


def test_what_is_shown_of_an_address():
    assert shown("docs.db") == "docs.db"
    assert shown("postgres://u:p@a:1,[::1]:2/db?password=p") == "postgresql://a:1,[::1]:2/db"


async def test_without_the_extra(monkeypatch):
    for name in [
        name for name in sys.modules if name.startswith("frameweave.stores.backends.postgres.")
    ]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    await refusal(f"postgresql://127.0.0.1:{free_port()}/db", MissingExtraError, "'postgres' extra")
