"""Finds the passages under a heading, using only the backend protocol."""

from collections.abc import Iterable, Mapping, Sequence

from frameweave.frames import TreeNode

from ..backends.protocol import Snapshot, read_ancestors
from ..backends.where import NOTHING, Keys, Where, all_of
from ..model.terms import required_terms, terms
from .languages import with_every_word
from .threads import off_loop


async def under_heading(
    snapshot: Snapshot, query: str, among: Where, languages: Sequence[str]
) -> Where:
    """Those of `among` that are below a section whose title has every word of `query`."""
    if (words := with_every_word(query, languages)) == NOTHING:
        return NOTHING
    # Headings are indexed with each passage below them, so only these can be below one.
    keys = [row.key for row in await snapshot.select(all_of(among, words))]
    parents = await read_ancestors(snapshot, keys)
    branches = await snapshot.nodes(set(parents.values()))
    wanted = {code: set(required_terms(query, code)) for code in languages}
    return await off_loop(_below, keys, parents, branches, wanted)


def _below(
    keys: Iterable[int],
    parents: Mapping[int, int],
    branches: Mapping[int, TreeNode],
    wanted: Mapping[str, set[str]],
) -> Keys:
    headings = {
        key
        for key, node in branches.items()
        if node.kind == "section"
        and any(needed.issubset(terms(node.title, code)) for code, needed in wanted.items())
    }

    def is_below(key: int) -> bool:
        while key in parents and key not in headings:
            key = parents[key]
        return key in headings

    return Keys(frozenset(filter(is_below, keys)))
