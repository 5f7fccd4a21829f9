"""Which languages an index holds, using only the backend protocol."""

from collections.abc import Sequence

from ..backends.protocol import PassageReader
from ..backends.where import NOTHING, AnyOf, Terms, Where
from ..model.languages import ENGLISH, LANGUAGES
from ..model.terms import language_terms, required_terms


class IndexLanguages:
    """Remembers an index's languages until its next write. A query is analysed in each."""

    def __init__(self) -> None:
        self._known: tuple[int, tuple[str, ...]] | None = None

    async def of(self, reader: PassageReader) -> tuple[str, ...]:
        """Return English, then the code of each other language that a document is in."""
        version = (await reader.state()).version
        if (known := self._known) is None or known[0] != version:
            known = self._known = version, await _read(reader)
        return known[1]


def with_every_word(query: str, languages: Sequence[str]) -> Where:
    """The condition that a passage has every word of `query`, in one of these languages."""
    ways = tuple(dict.fromkeys(Terms(tuple(required_terms(query, code))) for code in languages))
    if not ways[0].terms:
        return NOTHING
    return ways[0] if len(ways) == 1 else AnyOf(ways)


async def _read(reader: PassageReader) -> tuple[str, ...]:
    async def holds(term: str) -> bool:
        return bool(await reader.select(Terms((term,)), 1))

    others = [code for code in LANGUAGES if code != ENGLISH]
    if not await holds(language_terms(others[0])[0]):
        return (ENGLISH,)
    return (ENGLISH, *[code for code in others if await holds(language_terms(code)[1])])
