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
        pytest.param(
            "CVE-2021-44228",
            ("One", "CVE-2021-3156, CVE-2022-44228 and CVE-2021-4034."),
            ("Two", "The logger had to be patched last winter, because of CVE-2021-44228."),
            id="an identifier",
        ),
        pytest.param(
            '"connection pool"',
            ("Pool connection", "The pool has no connection."),
            ("Two", "The driver keeps a connection pool for each host."),
            id="a quoted phrase",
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


EXPLAINED = "Guide", "To send requests through a proxy, give its address to the client you make."


@pytest.mark.parametrize(
    "listing",
    [
        ("Changelog", "Proxy support for the proxy option."),
        ("1.2.0 (3rd May, 2024)", "Added", "Proxy support."),
        ("Version 8.1", "Proxy support."),
        ("Links", "- [Proxy](proxy.md)\n- [Proxy setup](setup.md): about it"),
        ("Start", ".. toctree::\n   :maxdepth: 1\n\n   proxy"),
        ("See also", "Proxy"),
    ],
)
@pytest.mark.parametrize("copies", [1, 30])
async def test_a_page_that_explains_beats_those_that_list_or_log(listing, copies):
    others = [("Other", "A page of the usual length, on something else. " * 3)] * 20
    answer = await ask("what about a proxy?", *[listing] * copies, *others, EXPLAINED)
    assert answer.text == EXPLAINED[1]


async def test_a_log_still_answers_what_only_it_can_and_a_numbered_heading_is_no_log():
    log = "Changelog", "1.2.0 - 2024-05-03", "Proxy support, and gzip."
    assert (await ask("which version has a proxy?", log, EXPLAINED)).text == log[-1]
    assert (await ask("gzip", log, EXPLAINED)).text == log[-1]
    assert (await ask("proxy", ("3.2 Options", "A proxy."), EXPLAINED)).text == "A proxy."


async def test_an_embedder_that_matches_tokens_decides_among_the_best():
    class Flat:
        model = "flat"

        async def embed(self, texts):
            return [[1.0]] * len(texts)

    class Matching(Flat):
        async def match_tokens(self, query, texts):
            return [float("drips" in text) for text in texts]

    texts = ["The tap shines.", "The tap drips a bit."]
    for embedder, expected in zip((Flat(), Matching()), texts, strict=True):
        async with open_store(":memory:", embedder=embedder) as store:
            await store.put(Document(f"{n}", (Passage(text),)) for n, text in enumerate(texts))
            assert (await TreeSearch(store).ask("tap")).text == expected


@pytest.mark.parametrize("text", ["Call get_user_profile first.", "It gets the user's profile."])
async def test_a_name_that_the_documents_lack_is_asked_by_its_parts(text):
    answer = await ask("what is getUserProfile?", ("One", "A user logs in."), ("Two", text))
    assert answer.text == text


async def test_a_name_is_not_split_if_it_is_there_or_its_parts_are_not():
    sections = [("User profile", "Get a user profile."), ("Two", "Call getUserProfile on a tube.")]
    assert (await ask("getUserProfile", *sections)).path[-1] == "Two"
    for name in ("YouTube", "getUserAvatar"):
        assert (await ask(name, *sections)).status == "no_evidence"


async def test_an_exact_version_is_found_behind_many_that_have_its_numbers():
    others = [("Pump", f"Pump 2.11.3 and pump 3.2.11 fit, size {n + 20}.") for n in range(150)]
    exact = ("Notes", "Of all the many models that were ever sold here, a pump 3.11.2 fits best.")
    assert (await ask("pump 3.11.2", *others, exact)).path[-1] == "Notes"


@pytest.mark.parametrize(
    ("question", "status"),
    [
        ("サーバーのサポートについて教えてください", "found"),
        ("ｻｰﾊﾞｰとは", "found"),
        ("ストレージサーバとは", "found"),
        ("パスポートとは", "no_evidence"),
        ("トレーナーとは", "no_evidence"),
    ],
)
async def test_a_katakana_word_is_not_found_by_pairs_of_its_letters(question, status):
    text = "サーバのサポートには、パスとストレージのオーナーが必要です。"
    assert (await ask(question, ("案内", text))).status == status
