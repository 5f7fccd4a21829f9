import asyncio
from contextlib import asynccontextmanager

import anyio
import pytest
from msgspec.structs import replace

from frameweave.combinators import Duplex, source
from frameweave.frames import (
    Abort,
    CallError,
    Cancel,
    Citation,
    Describe,
    Reply,
    Tick,
    ToolCall,
    Transition,
    TreeNode,
    TreePage,
    TreeQuery,
)
from frameweave.harness import Budget, ModelEvaluator, ModelNavigator, TreeSearch
from frameweave.harness.tree_search.by_model import LABEL_LIMIT
from frameweave.harness.tree_search.walk import MAX_QUERY
from frameweave.stores import Document, Passage, Section, open_store
from frameweave.tools import ToolRouter
from tests.harness.parts import Replies, until_reply

NAME = "tree_recursive_search"


def document(name, sections):
    children = tuple(
        Section(title, (Passage(text, line, line),))
        for line, (title, text) in enumerate(sections.items(), 1)
    )
    return Document(name, children, path=tuple(name.split("/")))


MANUAL = [
    document(
        "kitchen/kettle.md",
        {
            "Filling": "Fill the kettle with cold water up to the mark.",
            "Descaling": "Descale the kettle with vinegar once a month, then rinse it twice.",
            "Storage": "Wind the cord around the base.",
        },
    ),
    document(
        "kitchen/coffee.md",
        {
            "Grinding": "Grind the beans just before brewing.",
            "Cleaning": "Descale the boiler with citric acid when the amber light comes on.",
        },
    ),
    document(
        "garden/hose.md",
        {"Winter": "Drain the hose before the first frost.", "Leaks": "Replace the washer."},
    ),
]


@pytest.fixture
async def store():
    async with open_store(":memory:") as store:
        await store.put(MANUAL)
        yield store


def question(query="How do I descale the kettle?", **options):
    return ToolCall(NAME, {"query": query}, **options)


async def test_the_answer_has_its_text_path_and_citation(store):
    answer = await TreeSearch(store).ask("How do I descale the kettle?")
    assert (answer.status, answer.path) == ("found", ("kitchen", "kettle.md", "Descaling"))
    assert answer.text == answer.leaf.text == MANUAL[0].children[1].children[0].text
    assert answer.citations == (Citation("kitchen/kettle.md", 2, 2),)


@pytest.mark.parametrize(
    "query", ["Who painted the Mona Lisa?", "Is cold fusion research funded in Norway?", "?!", ""]
)
async def test_nothing_that_fits_is_no_evidence(store, query):
    answer = await TreeSearch(store).ask(query)
    assert (answer.status, answer.text, answer.citations) == ("no_evidence", "", ())
    assert answer.reason


async def test_a_rejected_branch_is_left_by_backing_up(store):
    read = []

    async def wants_acid(candidate):
        read.append([node.title for node in candidate.path[1:]])
        return "acid" in candidate.leaf.text

    search = TreeSearch(store, evaluator=wants_acid, transitions=True)
    *transitions, reply = await (source([question("descale vinegar")]) | search).collect()
    assert read == [["kettle.md", "Descaling"], ["coffee.md", "Cleaning"]]
    assert reply.value.path == ("kitchen", "coffee.md", "Cleaning")
    assert any(frame.node.endswith("back_up") for frame in transitions)


async def test_the_default_evaluator_backs_up_from_a_passage_that_only_repeats_one_word():
    chores = {f"Note {n}": f"Remember chore number {n} every single week." for n in range(12)}
    spring = "Take a long and careful look at the whole orchard. " * 25
    spring += "Then graft quince on quince, medlar on medlar, and damson on damson."
    documents = [
        document("glossary.md", {"Espalier": "Espalier, espalier, espalier."}),
        document("year.md", {"Spring": spring, **chores}),
    ]
    query = "espalier quince medlar damson Norway Sweden"
    async with open_store(":memory:") as store:
        await store.put(documents)
        first = await TreeSearch(store, evaluator=lambda candidate: True).ask(query)
        answer = await TreeSearch(store).ask(query)
    assert (first.path, answer.path) == (("glossary.md", "Espalier"), ("year.md", "Spring"))


async def test_a_question_that_only_names_a_heading_gets_the_start_of_its_section():
    opening = "A sourdough starter is flour and water in which wild yeast has settled and grown."
    passages = (
        Passage("Tip.", 1, 1),
        Passage(opening + " Keep it in a jar with a loose lid." * 5, 2, 2),
        Passage("Feed the sourdough starter daily; a sourdough starter gets hungry.", 3, 3),
    )
    async with open_store(":memory:") as store:
        await store.put([*MANUAL, Document("bread.md", (Section("Sourdough starter", passages),))])
        assert (await TreeSearch(store).ask("What is a sourdough starter?")).text.startswith(
            opening
        )
        assert (await TreeSearch(store).ask("feed sourdough starter")).text.startswith("Feed")


async def test_words_that_stand_together_count_for_more():
    apart = "The water heater has a tank, and the floor is hot."
    together = "The heater has a tank of hot water, and the floor is."
    async with open_store(":memory:") as store:
        await store.put([*MANUAL, document("a.md", {"One": apart, "Two": together})])
        assert (await TreeSearch(store).ask("hot water")).text == together
        assert (await TreeSearch(store).ask("water heater")).text == apart


@pytest.mark.parametrize("max_children", [1, 2, 8])
async def test_passages_are_tried_best_first_wherever_they_stand(store, max_children):
    scores = []

    def never(candidate):
        scores.append(candidate.leaf.score)

    search = TreeSearch(store, evaluator=never, max_children=max_children, max_passages=20)
    answer = await search.ask("descale kettle vinegar hose frost beans cord")
    assert len(scores) == 6
    assert scores == sorted(scores, reverse=True)
    assert answer.reason == "6 passages were read and rejected"


async def test_limits_end_the_search_and_are_named(store):
    few = TreeSearch(store, evaluator=lambda candidate: False, max_passages=1)
    assert (await few.ask("descale")).reason == "1 passage was read and rejected"
    assert (await TreeSearch(store, max_depth=4).ask("vinegar")).status == "found"
    assert "max_depth=3" in (await TreeSearch(store, max_depth=3).ask("vinegar")).reason


async def test_a_scope_hides_what_is_outside_it(store):
    answer = await TreeSearch(store.scoped('text("boiler")')).ask("descale")
    assert answer.path == ("kitchen", "coffee.md", "Cleaning")


class Shelf(Duplex):
    """A tree store that cannot rank: a root with these passages, one to a page."""

    accepts = (TreeQuery,)

    def __init__(self, *texts):
        super().__init__()
        self.texts = texts

    async def handle(self, request, call):
        at = int(request.cursor or 0)
        more = str(at + 1) if at + 1 < len(self.texts) else None
        return TreePage((TreeNode(str(at), "passage", text=self.texts[at]),), more)


async def test_a_store_that_does_not_rank_is_read_in_order():
    shelf = Shelf("Bread needs yeast.", "Tea needs a kettle.", "Kettles are descaled with vinegar.")
    assert (await TreeSearch(shelf).ask("descale with vinegar")).leaf.node_id == "2"
    skipping = TreeSearch(
        shelf, navigator=lambda fork: 0 if "Tea" in fork.children[0].text else None
    )
    assert (await skipping.ask("tea")).leaf.node_id == "1"


@pytest.mark.parametrize("index", [-1, 2, True, "0"])
async def test_a_navigator_function_cannot_pick_a_child_by_accident(store, index):
    with pytest.raises(CallError, match="from 0 to 1, or None"):
        await TreeSearch(store, navigator=lambda fork: index).ask("descale")


# With a model

YES, NO, NONE = '{"answers": true}', '{"answers": false}', '{"choice": null}'


def choice(number):
    return f'{{"choice": {number}}}'


async def test_a_model_navigates_rejects_and_backs_up(store):
    model = Replies(
        f"The kitchen, I think:\n```json\n{choice(1)}\n```",
        *(choice(1), choice(1), NO),  # kettle.md, Descaling
        NONE,  # Nothing else in kettle.md. Only coffee.md is left, so there is no asking.
        *(choice(1), YES),
    )
    (reply,) = await (source([question()]) | TreeSearch(store, model=model)).collect()
    assert reply.value.path == ("kitchen", "coffee.md", "Cleaning")
    prompts = [request.messages[1].content for request in model.requests]
    assert len(prompts) == 7
    assert "1. Descaling" in prompts[2]
    assert "Descaling" not in prompts[4]
    assert "with vinegar once a month" in prompts[3]


@pytest.mark.parametrize("wrong", [0, -1, 3, 1.5, "true", '"kitchen"', "[1]"])
async def test_a_choice_that_is_not_in_the_list_is_asked_again(store, wrong):
    model = Replies(choice(wrong), choice(1))
    answer = await TreeSearch(store, navigator=ModelNavigator(model)).ask("descale kettle")
    assert answer.path == ("kitchen", "kettle.md", "Descaling")
    assert "from 1 to 2" in model.requests[1].messages[-1].content


@pytest.mark.parametrize("reply", [choice(0), "the first", ConnectionError("refused")])
async def test_a_model_that_fails_is_an_error_and_not_no_evidence(store, reply):
    model = Replies(reply)
    with pytest.raises(CallError, match="model_error"):
        await TreeSearch(store, model=model).ask("descale")
    assert len(model.requests) == (1 if isinstance(reply, Exception) else 3)


async def test_two_models_each_get_their_own_prompt_and_settings(store):
    walker, judge = Replies(choice('"1"')), Replies(YES)
    search = TreeSearch(
        store,
        navigator=ModelNavigator(walker, system="Walk.", labeler=lambda node: node.kind.upper()),
        evaluator=ModelEvaluator(judge, system="Judge.", params={"temperature": 0}),
    )
    assert (await search.ask("descale")).status == "found"
    assert {request.messages[0].content for request in walker.requests} == {"Walk."}
    assert "1. FOLDER\n2. FOLDER\n" in walker.requests[0].messages[1].content
    (verdict,) = judge.requests
    assert (verdict.messages[0].content, verdict.params) == ("Judge.", {"temperature": 0})


async def test_the_model_sees_a_short_ranked_list_whatever_the_tree_holds():
    hay = [Document(f"hay{n}\n9. fake" + "x" * 900, (Passage("hay " * 300),)) for n in range(60)]
    model = Replies(NONE)
    async with open_store(":memory:") as store:
        await store.put([*hay, Document("pin.md", (Passage("The needle is here."),))])
        assert (await TreeSearch(store, model=model).ask("needle")).status == "no_evidence"
    (request,) = model.requests
    entries = [line for line in request.messages[1].content.splitlines() if line[:1].isdigit()]
    assert len(entries) == 8
    assert entries[0] == "1. pin.md: The needle is here."
    assert max(map(len, entries)) <= LABEL_LIMIT + 3


async def test_model_calls_are_budgeted(store):
    model = Replies(choice(1))
    with pytest.raises(CallError, match="budget_exceeded"):
        await TreeSearch(store, model=model, budget=Budget(model_calls=2)).ask("descale")
    assert len(model.requests) == 2


# The frame table


@asynccontextmanager
async def stuck_search(store, **options):
    """A search whose call `first` waits in its evaluator."""
    waiting, cleaned = anyio.Event(), []

    async def evaluator(candidate):
        if candidate.query == "descale":
            waiting.set()
            try:
                await anyio.sleep_forever()
            finally:
                cleaned.append(True)
        return True

    async with TreeSearch(store, evaluator=evaluator, **options).open() as conn:
        await conn.send(question("descale", call_id="first", stream_id="s"))
        await waiting.wait()
        yield conn
    assert cleaned == [True]


@pytest.mark.parametrize(
    ("frame", "code"),
    [(Cancel("first"), "cancelled"), (Abort(), "aborted"), (Abort(stream_id="s"), "aborted")],
)
async def test_cancel_and_abort_end_the_search_and_leave_the_duplex_usable(store, frame, code):
    async with stuck_search(store) as conn:
        await conn.send(frame)
        (reply,) = await until_reply(conn)
        assert (reply.call_id, reply.error.code) == ("first", code)
        assert (await conn.call(question())).value.status == "found"


async def test_searches_overlap_unless_the_policy_is_busy(store):
    async with stuck_search(store) as conn:
        assert (await conn.call(question())).value.status == "found"
    async with stuck_search(store, policy="busy") as conn:
        error = (await conn.call(question())).error
        assert (error.code, "already running" in error.message) == ("busy", True)
        (spec,) = (await conn.call(Describe())).unwrap().tools
    assert (spec.name, spec.parameters["required"]) == (NAME, ["query"])
    assert list(spec.parameters["properties"]) == ["query"]


async def test_a_search_times_out(store):
    search = TreeSearch(store, evaluator=lambda candidate: anyio.sleep_forever(), timeout=0.01)
    async with search.open() as conn:
        assert (await conn.call(question())).error.code == "timeout"
    with pytest.raises(CallError, match="timeout"):
        await search.ask("descale")


async def test_ticks_step_a_manual_search(store):
    frames = []

    async def listen(conn):
        async for frame in conn:
            frames.append(frame)

    async with TreeSearch(store, manual=True, transitions=True).open() as conn:
        listening = asyncio.create_task(listen(conn))
        await conn.send(question())
        await conn.call(Describe())
        for _ in range(50):
            await asyncio.sleep(0)
        assert frames == []
        while not (frames and isinstance(frames[-1], Reply)):
            await conn.send(Tick())
            await asyncio.sleep(0)
    await listening
    assert {type(frame) for frame in frames[:-1]} == {Transition}
    assert frames[-1].value.status == "found"


@pytest.mark.parametrize(
    "arguments", [{}, {"query": 3}, {"query": "a", "rejected": 1}, {"query": "a" * (MAX_QUERY + 1)}]
)
async def test_bad_arguments_are_refused(store, arguments):
    async with TreeSearch(store).open() as conn:
        reply = await conn.call(replace(question(), arguments=arguments))
    assert reply.error.code == "invalid_arguments"


async def test_a_search_without_a_store_or_tree_is_invalid():
    search = TreeSearch(None, "")
    assert (search.valid, len(search.errors)) == (False, 2)
    async with search.open() as conn:
        message = (await conn.call(question())).error.message
    assert all(error in message for error in search.errors)


async def test_a_stores_error_and_a_bug_are_replies(store):
    async with TreeSearch(store, "other").open() as conn:
        assert (await conn.call(question())).error.code == "not_found"
    async with TreeSearch(store, evaluator=lambda candidate: 1 / 0).open() as conn:
        error = (await conn.call(question())).error
    assert (error.code, "division by zero" in error.message) == ("tool_error", True)


async def test_a_router_serves_it_under_its_own_name(store):
    search = TreeSearch(store, name="manual", description="Ask the manual.")
    assert (search.valid, search.warnings) == (True, ())
    async with ToolRouter([search]).open() as conn:
        (spec,) = (await conn.call(Describe())).unwrap().tools
        reply = await conn.call(ToolCall("manual", {"query": "frost"}))
    assert (spec.description, reply.value.path[-1]) == ("Ask the manual.", "Winter")
