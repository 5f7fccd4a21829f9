"""Finds the passages under a heading, using only the backend protocol."""

import asyncio
from collections.abc import Iterable, Mapping

from frameweave.frames import TreeNode

from ..backends.protocol import Snapshot, read_ancestors
from ..backends.where import NOTHING, Keys, Terms, Where, all_of
from ..model.terms import required_terms, terms


async def under_heading(snapshot: Snapshot, query: str, among: Where) -> Where:
    """Those of `among` that are below a section whose title has every word of `query`."""
    if not (wanted := required_terms(query)):
        return NOTHING
    # Headings are indexed with each passage below them, so only these can be below one.
    keys = [row.key for row in await snapshot.select(all_of(among, Terms(tuple(wanted))))]
    parents = await read_ancestors(snapshot, keys)
    branches = await snapshot.nodes(set(parents.values()))
    return await asyncio.to_thread(_below, keys, parents, branches, set(wanted))


def _below(
    keys: Iterable[int],
    parents: Mapping[int, int],
    branches: Mapping[int, TreeNode],
    wanted: set[str],
) -> Keys:
    headings = {
        key
        for key, node in branches.items()
        if node.kind == "section" and wanted.issubset(terms(node.title))
    }

    def is_below(key: int) -> bool:
        while key in parents and key not in headings:
            key = parents[key]
        return key in headings

    return Keys(frozenset(filter(is_below, keys)))
