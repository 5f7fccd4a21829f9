import anyio
import pytest

from frameweave.frames import CallError, Citation, TreeNode, UsageError, WrongTypeError
from frameweave.stores import open_store
from frameweave.stores.filters import leaf_scope
from frameweave.stores.model.documents import Document, Passage
from frameweave.stores.trees.client import TreeClient
from frameweave.stores.trees.traversal import default_labeler, traverse_tree


def first(query, labels, context):
    return 0


def steps(*choices):
    return lambda query, labels, context: choices[context.depth]


async def test_the_best_child_each_time_leads_to_the_answer(store):
    walk = await traverse_tree(store, "main", "how many days for logs?", choose_child=first)
    assert (walk.reason, walk.text) == ("leaf", "Logs stay on disk for thirty days.")
    assert walk.citations == (Citation("guide/logs.md", 3, 4),)
    assert [node.kind for node in walk.path] == ["root", "folder", "document", "section", "passage"]
    assert (walk.node, walk.titles) == (walk.path[-1], ("guide", "logs.md", "Retention"))
    (hit,) = (await store.search(filter=leaf_scope(path=walk.titles))).hits
    assert hit.node_id == walk.node.node_id


async def test_the_chooser_sees_labels_and_where_it_stands(store):
    seen = []

    async def choose(query, labels, context):
        seen.append((query, context.depth, context.node.kind, labels))
        return 0

    await traverse_tree(store.trees, "main", "tapes", choose_child=choose, ranked=False)
    assert seen == [
        ("tapes", 0, "root", ["guide", "tapes"]),
        ("tapes", 1, "folder", ["install.md: Setting up", "logs.md"]),
        ("tapes", 2, "document", ["Unpack the archive.", "Disks"]),
    ]


@pytest.mark.parametrize("stop", [-1, None])
async def test_stopping(store, stop):
    at_root = await traverse_tree(store, choose_child=steps(stop))
    assert (at_root.reason, at_root.node.kind, at_root.text) == ("stopped", "root", None)
    at_file = await traverse_tree(store, choose_child=steps(0, 0, stop))
    assert (at_file.node.title, at_file.text) == ("install.md", "Unpack the archive.")


@pytest.mark.parametrize(("depth", "reason"), [(0, "max_depth"), (2, "max_depth"), (3, "leaf")])
async def test_max_depth_counts_steps(store, depth, reason):
    walk = await traverse_tree(store, choose_child=first, max_depth=depth)
    assert (walk.reason, len(walk.path)) == (reason, depth + 1)


@pytest.mark.parametrize("index", [2, -2, 10**9])
async def test_an_index_out_of_range_is_an_error(store, index):
    with pytest.raises(UsageError, match="return 0 to 1, or -1"):
        await traverse_tree(store, choose_child=steps(index))


@pytest.mark.parametrize("index", [True, "0", 0.0])
async def test_so_is_anything_but_an_index(store, index):
    with pytest.raises(WrongTypeError, match="whole number"):
        await traverse_tree(store, choose_child=steps(index))


async def test_own_labeler_and_leaf_selector(store):
    async def select(page):
        return {"text": "/".join(n.kind for n in page.nodes), "citations": [{"source": "here"}]}

    walk = await traverse_tree(
        store,
        choose_child=lambda query, labels, context: labels.index("FOLDER"),
        labeler=lambda node: node.kind.upper(),
        leaf_selector=select,
        max_depth=1,
    )
    assert (walk.text, walk.citations) == ("folder/document/document", (Citation("here"),))
    for wrong in ("text", {"text": 1}):
        with pytest.raises(WrongTypeError, match="leaf_selector must return"):
            await traverse_tree(store, choose_child=first, leaf_selector=lambda _, w=wrong: w)


def test_default_labels_are_one_short_line():
    assert default_labeler(TreeNode("n", "passage", text="a\n\n b" + "c" * 99)) == "a b" + "c" * 77
    assert default_labeler(TreeNode("n", "section", "T", summary="s" * 99)) == "T: " + "s" * 80


async def test_the_scope_hides_branches(store):
    walk = await traverse_tree(
        store.scoped('field("team", eq="b")'), "main", "logs", choose_child=first
    )
    assert walk.titles == ("tapes",)


async def test_errors_come_out_as_themselves(store):
    with pytest.raises(CallError, match="not_found"):
        await traverse_tree(store, "absent", choose_child=first)
    with pytest.raises(ZeroDivisionError):
        await traverse_tree(store, choose_child=lambda *_: 1 // 0)
    with pytest.raises(WrongTypeError, match="choose_child"):
        await traverse_tree(store, choose_child=None)
    with pytest.raises(WrongTypeError, match="store must be"):
        await traverse_tree(None, choose_child=first)


async def test_a_connection_outlasts_a_cancelled_walk(store):
    async def cancel(*_):
        scope.cancel()
        await anyio.sleep_forever()

    async with store.trees.open() as connection:
        with anyio.CancelScope() as scope:
            await traverse_tree(connection, choose_child=cancel)
        assert scope.cancelled_caught
        assert (await traverse_tree(connection, choose_child=first)).reason == "leaf"


async def test_a_wide_node_is_paged_by_the_client_and_cut_by_a_walk():
    texts = [str(number) for number in range(1001)]
    async with open_store(":memory:") as store, TreeClient(store) as tree:
        await store.put([Document("wide", tuple(map(Passage, texts)))])
        assert [node.text async for node in tree.children("wide#0")] == texts
        walk = await traverse_tree(store, choose_child=steps(0, 999))
        assert (walk.text, walk.truncated) == ("999", True)
        assert not (await traverse_tree(store, choose_child=first, max_depth=0)).truncated
        with pytest.raises(UsageError, match="return 0 to 2"):
            await traverse_tree(store, choose_child=steps(0, 3), limit=3)


async def test_the_client_gives_each_task_its_own_answer(store):
    found = {}

    async def look(node_id):
        found[node_id] = (await tree.node(node_id)).node_id, (await tree.path(node_id))[-1].node_id

    wanted = ["install#1", "install#3", "logs#2", "tapes#0"]
    async with TreeClient(store, timeout=60) as tree, anyio.create_task_group() as tasks:
        for node_id in wanted:
            tasks.start_soon(look, node_id)
    assert found == {node_id: (node_id, node_id) for node_id in wanted}
    with pytest.raises(UsageError, match="not open"):
        await tree.node()
