"""Filters and the scope, against brute force."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from random import Random

from frameweave.stores import (
    Box,
    Document,
    Fact,
    Filter,
    Hit,
    Period,
    Store,
    and_filters,
    field_filter,
    leaf_scope,
    or_filters,
    spatial_filter,
    text_filter,
)
from frameweave.stores.filters.arguments import MAX_CONDITIONS, MAX_DEPTH, MAX_VALUES

from ..filter_oracle import FilterOracle
from ..random_filters import PREDICATES, QUERIES, WORDS, random_documents, random_filter
from .common import Opener, WordEmbedder, found, note, same

ALL = 10_000


async def _ids(store: Store, query: str = "", **options: object) -> list[str]:
    result = await store.search(query, **{"limit": ALL, **options})  # type: ignore[arg-type]
    return [hit.node_id for hit in result.hits]


async def _oracle(store: Store, documents: Sequence[Document]) -> FilterOracle:
    rankings = {query: await _ids(store, query, mode="text") for query in QUERIES}
    return FilterOracle(documents, predicates=PREDICATES, rankings=rankings)


async def check_random_filters_equal_brute_force(opened: Opener) -> None:
    rng = Random(1)
    documents = random_documents(rng, 40)
    async with opened(predicates=PREDICATES) as store:
        await store.put(random_documents(rng, 40))
        await store.put(documents)
        oracle = await _oracle(store, documents)
        for number in range(300):
            filter = random_filter(rng, documents, depth=number % 4)
            expected = sorted(oracle.select(filter))
            for planner in (True, False):
                same(sorted(await _ids(store, filter=filter, planner=planner)), expected, filter)


async def check_random_filters_keep_the_ranking(opened: Opener) -> None:
    """With a small limit, which is when the planner takes short cuts."""
    rng = Random(2)
    documents = random_documents(rng, 120)
    async with opened(predicates=PREDICATES, embedder=WordEmbedder(width=16)) as store:
        await store.put(documents)
        oracle = await _oracle(store, documents)
        for number in range(90):
            filter, query = random_filter(rng, documents, depth=2), rng.choice(WORDS)
            mode, limit = ("text", "vector", "hybrid")[number % 3], rng.choice((1, 3, 10))
            options = {"filter": filter, "mode": mode, "limit": limit}
            planned = await _ids(store, query, **options)
            same(await _ids(store, query, **options, planner=False), planned, options)
            passing = oracle.select(filter)
            if mode == "hybrid":
                same((len(planned), set(planned) <= passing), (min(limit, len(passing)), True))
            else:
                ranking = await _ids(store, query, mode=mode)
                same(planned, [each for each in ranking if each in passing][:limit], options)


async def check_no_filter_lifts_a_scope(opened: Opener) -> None:
    rng = Random(3)
    documents = random_documents(rng, 40)
    async with opened(predicates=PREDICATES) as store:
        await store.put(documents)
        whole = await _oracle(store, documents)
        for _ in range(15):
            scope = random_filter(rng, documents, depth=2)
            view, allowed = store.scoped(scope), whole.select(scope)
            oracle = await _oracle(view, documents)
            same((await view.info()).passages, len(allowed), scope)
            listed = {each.doc_id async for each in view.fingerprints()}
            same(listed, {node_id.rpartition("#")[0] for node_id in allowed}, scope)
            for filter in (~scope, *(random_filter(rng, documents, depth=2) for _ in range(5))):
                if "limit=" in str(scope) and filter == ~scope:
                    continue  # The best few in scope are not the best few of all.
                expected = sorted(allowed & oracle.select(filter))
                same(sorted(await _ids(view, filter=filter)), expected, (scope, filter))


async def check_explain_and_predicates_see_only_the_scope(opened: Opener) -> None:
    seen: set[str] = set()

    def watch(hit: Hit) -> bool:
        seen.add(hit.doc_id)
        return True

    async with opened(scope='field("owner", eq="ann")', predicates={"watch": watch}) as store:
        await store.put(note(f"bob {n}", "tape", metadata={"owner": "bob"}) for n in range(60))
        await store.put(note(name, "tape", metadata={"owner": "ann"}) for name in "ab")
        filter = 'and(text("tape"), predicate(name="watch"))'
        plan = (await store.search("tape", filter=filter, explain=True)).plan
        same({step.passages for step in plan.steps} if plan else None, {2})
        same("ann" in str(plan), False)
        same(seen, {"a", "b"})
        wider = store.scoped('or(field("owner", eq="bob"), field("owner", eq="ann"))')
        same(await found(wider, "tape"), ["a", "b"])


async def check_everyday_filters(opened: Opener) -> None:
    new_year_in_paris = datetime(1976, 1, 1, 0, 30, tzinfo=timezone(timedelta(hours=1)))
    facts = {
        "zoned": Fact("written_at", time=Period.at(new_year_in_paris)),
        "naive": Fact("written_at", time=Period.at(datetime(1976, 1, 1))),
        "los angeles": Fact("located_in", place=Box.at(lon=-118.24, lat=34.05)),
        "paris": Fact("located_in", place=Box.at(lon=2.35, lat=48.86)),
        "citing": Fact("cites", "final"),
    }
    cases = {
        'temporal(start="1975-01-01", end="1976-01-01")': ["zoned"],
        "spatial(minX=167, minY=0, maxX=-67, maxY=70)": ["los angeles"],
        'graph(entity="final", relation="cites")': ["citing"],
        'field("status", ne="Final")': list(facts),
        'not(field("status", eq="Final"))': list(facts),
    }
    async with opened() as store:
        await store.put(note(name, facts=(fact,)) for name, fact in facts.items())
        await store.put([note("final", metadata={"status": "Final"})])
        for filter, expected in cases.items():
            same(await found(store, filter=filter), expected, filter)


async def check_the_largest_filters_run(opened: Opener) -> None:
    leaves = (leaf_scope(node_id="a#1"), spatial_filter(1, 2, -3, 4), text_filter("tape"))

    def deep(levels: int) -> Filter:
        filter: Filter = leaves[0]
        for level in range(levels):
            filter = leaves[1] | filter if level % 2 else leaves[2] & filter
        return filter

    def bushy(levels: int) -> Filter:
        if not levels:
            return deep(MAX_DEPTH - 4)
        return (and_filters if levels % 2 else or_filters)(bushy(levels - 1), bushy(levels - 1))

    wide = and_filters(~field_filter("n", eq=-n) for n in range(MAX_CONDITIONS))
    long = field_filter("n", in_=[n / 2 for n in range(MAX_VALUES)])
    async with opened() as store:
        await store.put([note("a", "tape", metadata={"n": 1}), note("b", "x", metadata={"n": -1})])
        for filter in (deep(MAX_DEPTH), bushy(4), wide, long):
            for planner in (True, False):
                view = store.scoped(filter)
                same(await found(view, "tape x", filter=filter, planner=planner), ["a"])
            same((await view.info()).trees, ("main",))
