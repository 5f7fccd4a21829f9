"""The ready-made tools over a store."""

import json

import pytest

from frameweave.frames import Citation, ToolCall, UsageError, WrongTypeError
from frameweave.stores import Document, Passage, Section, open_store
from frameweave.tools import (
    ToolRouter,
    multistore_query_tool,
    result_text,
    search_tools,
    tree_search_tool,
)
from frameweave.tools.search import MAX_HITS, MAX_QUERY


def page(name, heading, text, **metadata):
    return Document(name, (Section(heading, (Passage(text, 3, 4),)),), metadata=metadata)


@pytest.fixture
async def store():
    async with open_store(":memory:") as store:
        await store.put(
            [
                page("tea.md", "Brewing", "Steep green tea in warm water.", team="kitchen"),
                page("rice.md", "Cooking", "Boil rice in salted water.", team="kitchen"),
                page("pay.md", "Salaries", "The water board pays monthly.", team="office"),
            ]
        )
        yield store


async def ask(tool, **arguments):
    async with ToolRouter([tool]).open() as conn:
        return await conn.call(ToolCall(tool.name, arguments))


async def found(tool, **arguments):
    return sorted(hit.doc_id for hit in (await ask(tool, **arguments)).unwrap().hits)


async def test_a_query_gives_hits_and_citations(store):
    result = await ask(multistore_query_tool(store), query="green tea?")
    assert result.value.citations == (Citation("tea.md", 3, 4),)
    (hit,) = json.loads(result_text(result))["hits"]
    assert (hit["text"], hit["path"]) == ("Steep green tea in warm water.", ["tea.md", "Brewing"])


async def test_a_misspelt_word_gets_a_suggestion_from_within_the_scope(store):
    search = multistore_query_tool(store.scoped('field("team", eq="kitchen")'))
    shown = json.loads(result_text(await ask(search, query="grean tea")))
    assert (len(shown["hits"]), shown["did_you_mean"]) == (1, "green tea")
    for query in ("green tea", "montly"):
        assert "did_you_mean" not in result_text(await ask(search, query=query))


async def test_filters_and_limits_narrow_a_query(store):
    search, office = multistore_query_tool(store, limit=2), 'field("team", eq="office")'
    assert len(await found(search, query="water")) == 2
    assert len(await found(search, query="water", limit=MAX_HITS, filter=" ")) == 3
    assert await found(search, query="water", filter=office) == ["pay.md"]
    assert await found(search, query="", filter=office) == ["pay.md"]
    assert await found(search, query="?") == []


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        ('text("tea"', "Add ')'"),
        ('text("tea") AND text("rice")', "and(a, b)"),
        ('feild("team", eq="office")', "field"),
    ],
)
async def test_a_filter_mistake_goes_back_with_its_fix(store, mistake, fix):
    result = await ask(multistore_query_tool(store), query="water", filter=mistake)
    assert result.error.code == "invalid_arguments"
    assert mistake in result_text(result)
    assert fix in result_text(result).rpartition("^")[2]


async def test_arguments_past_their_limits_are_refused(store):
    walk, search = search_tools(store)
    for tool, arguments in [
        (search, {"query": "tea", "limit": MAX_HITS + 1}),
        (search, {"query": "tea", "limit": 0}),
        (search, {"query": "x" * (MAX_QUERY + 1)}),
        (walk, {"query": "x" * (MAX_QUERY + 1)}),
    ]:
        assert (await ask(tool, **arguments)).error.code == "invalid_arguments"


async def test_neither_tool_reaches_outside_the_scope(store):
    walk, search = search_tools(store.scoped('field("team", eq="kitchen")'))
    everything = 'or(text("water"), field("team", eq="office"))'
    assert await found(search, query="water", filter=everything) == ["rice.md", "tea.md"]
    assert (await ask(walk, query="salaries")).value.status == "no_evidence"


async def test_the_walk_follows_the_stores_ranking_by_default(store):
    leaf = (await ask(tree_search_tool(store), query="how to boil rice")).unwrap()
    assert (leaf.status, leaf.text) == ("found", "Boil rice in salted water.")
    assert (leaf.path, leaf.citations) == (("rice.md", "Cooking"), (Citation("rice.md", 3, 4),))


async def test_the_walk_takes_the_hosts_own_functions(store):
    async def choose(query, labels, context):
        return labels.index("PAY.MD") if context.depth == 0 else 0

    walk = tree_search_tool(
        store,
        choose_child=choose,
        labeler=lambda node: node.title.upper(),
        leaf_selector=lambda page: {"text": page.nodes[0].kind},
        max_depth=2,
    )
    leaf = (await ask(walk, query="tea")).unwrap()
    assert (leaf.text, leaf.path, leaf.reason) == ("section", ("pay.md", "Salaries"), "max_depth")


async def test_a_walk_that_goes_wrong_is_an_error_and_not_an_empty_answer(store):
    astray = tree_search_tool(store, choose_child=lambda *_: 9)
    assert "out of range" in (await ask(astray, query="tea")).error.message
    assert (await ask(tree_search_tool(store, "other"), query="tea")).error.code == "not_found"


async def test_both_tools_come_together_and_their_stores_show_in_a_scan(store):
    assert [t.name for t in search_tools(store)] == ["tree_recursive_search", "multistore_query"]
    assert [t.name for t in search_tools(store.trees)] == ["tree_recursive_search"]
    tools = search_tools(store, tree_options={"name": "walk"}, query_options={"description": "Q."})
    assert (tools[0].name, tools[1].spec.description) == ("walk", "Q.")
    async with ToolRouter(tools).open() as conn:
        assert {store.kind, store.trees.kind} <= {node.kind for node in conn.scan().nodes}


async def test_mistakes_in_making_a_tool_fail_early(store):
    for make in (multistore_query_tool, tree_search_tool, search_tools):
        with pytest.raises(WrongTypeError, match="open_store"):
            make("index.db")
    with pytest.raises(UsageError, match="at most 50"):
        multistore_query_tool(store, limit=MAX_HITS + 1)
    with pytest.raises(UsageError, match="tree_id"):
        tree_search_tool(store, "")
    with pytest.raises(WrongTypeError, match="choose_child"):
        tree_search_tool(store, choose_child=None)
