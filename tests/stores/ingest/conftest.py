import pytest

from frameweave.stores import open_store
from frameweave.stores.ingest import index_paths
from tests.stores.backends.postgres.server import postgres_server, postgres_url

__all__ = ["postgres_server", "postgres_url"]


class Folder:
    """A folder of files, and the store that it is indexed into."""

    def __init__(self, path, store):
        self.path = path
        self.store = store
        path.mkdir()

    def write(self, files):
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.encode() if isinstance(content, str) else content)

    async def index(self, files=None, **options):
        self.write(files or {})
        return await index_paths(self.store, self.path, **options)

    async def hits(self, filter='not(field("absent", eq=1))'):
        return (await self.store.search(filter=filter, limit=1000)).hits

    async def ids(self, *filter):
        return sorted({hit.doc_id for hit in await self.hits(*filter)})

    async def found(self, query):
        """The ids of the documents that a search finds, best first."""
        return [hit.doc_id for hit in (await self.store.search(query, per_document=1)).hits]

    async def passages(self, name, content):
        """Each passage of one file: its headings, lines and text."""
        report = await self.index({name: content})
        assert (report.reasons, report.warnings) == ((), ())
        hits = await self.hits()
        return [(hit.path[1:], hit.start_line, hit.end_line, hit.text) for hit in hits]


@pytest.fixture
def address():
    return ":memory:"


@pytest.fixture
async def folder(tmp_path, address):
    async with open_store(address) as store:
        yield Folder(tmp_path / "files", store)
