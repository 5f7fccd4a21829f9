"""Cases where counting words picks one passage and reading them picks another."""

import pytest

from frameweave.harness import TreeSearch
from frameweave.stores import Document, Passage, Section, open_store


async def ask(question, *sections):
    """Each section is its headings, outermost first, and then its text."""
    documents = []
    for number, (*headings, text) in enumerate(sections):
        node = Passage(text, 1, 1)
        for heading in reversed(headings):
            node = Section(heading, (node,))
        documents.append(Document(f"{number}.md", (node,)))
    async with open_store(":memory:") as store:
        await store.put(documents)
        return await TreeSearch(store).ask(question)


@pytest.mark.parametrize(
    ("question", "wrong", "right"),
    [
        pytest.param(
            "boiler pressure",
            ("One", "| boiler | cold |\n| tyre | pressure |"),
            ("Two", "| boiler | cold | pressure |\n| tyre | flat |"),
            id="one row",
        ),
        pytest.param(
            "boiler pressure",
            ("One", "The boiler hums. Tyres lose pressure."),
            ("Two", "The boiler loses some pressure. Tyres hum."),
            id="one sentence",
        ),
        pytest.param(
            "boiler noise",
            ("Boiler", "Garden", "Mind the noise."),
            ("Garden", "Boiler", "Mind the noise."),
            id="the nearest heading",
        ),
        pytest.param(
            "valves",
            ("Old valves", "Valves rust in the damp air."),
            ("Valves", "They open and close the pipes."),
            id="the same heading",
        ),
        pytest.param(
            "what does `max_queue` do?",
            ("One", "Set the max queue here."),
            ("Two", "Set the max_queue over here."),
            id="a name as typed",
        ),
        pytest.param(
            "the ~= operator",
            ("One", "The == operator compares."),
            ("Two", "The ~= operator compares loosely."),
            id="a symbol",
        ),
        *(
            pytest.param(
                question,
                ("One", "A gasket is cheap. Buy a gasket, and a spare gasket."),
                ("Two", "A gasket is a ring that seals the joint between two pipes."),
                id=question,
            )
            for question in ("What is a gasket?", "what's a gasket", "What are gaskets?")
        ),
    ],
)
async def test_where_the_words_stand_decides(question, wrong, right):
    assert (await ask(question, wrong, right)).text == right[-1]


async def test_a_definition_is_found_among_many_passages_that_use_the_word_more():
    uses = [(f"Step {n}", "Oil the gasket, then fit the gasket.") for n in range(40)]
    definition = "A gasket is a ring that seals a joint."
    assert (await ask("what is a gasket?", *uses, ("Parts", definition))).text == definition


@pytest.mark.parametrize(
    "text",
    [
        "| Item | Limit |\n|---|---|\n| Taxi | 30 euros |",
        "- Bus: 3 euros\n- Taxi: 30 euros",
        "Keep all receipts. A taxi is paid back in full.",
    ],
)
async def test_a_small_handbook_answers_about_what_a_row_or_sentence_opens_with(text):
    sections = ("Travel", text), ("Office", "The doors open at eight.")
    assert (await ask("How much can I spend on a taxi?", *sections)).text == text
    assert (await ask("How much does a giraffe weigh?", *sections)).status == "no_evidence"
