"""Each document is stemmed in its own language, on every backend."""

import pytest

from frameweave.frames import InputError
from frameweave.harness import TreeSearch
from frameweave.stores import Document, Passage, Section, open_store
from frameweave.stores.ingest import index_paths
from frameweave.stores.model.detection import detect_language
from frameweave.stores.model.languages import LANGUAGES
from frameweave.stores.model.terms import query_words

TEXTS = {
    "en": "The server is restarted when old processes die, and the logs are kept.",
    "de": "Die Anträge für den Server werden von der Leiterin der Abteilung unterschrieben.",
    "fr": "Les chevaux sont nourris chaque matin dans les écuries, pour leur sécurité.",
    "es": "Las canciones se graban en el estudio que tiene la escuela de música.",
    "ru": "Заявления на ежегодный отпуск подписывает руководитель отдела.",
    "ja": "休暇はどのように申請しますか。りんごの持ち込みは禁止です。",
}


@pytest.fixture(params=["sqlite", "postgres"])
def address(request):
    return ":memory:" if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
async def store(address):
    async with open_store(address) as store:
        await store.put(
            Document(code, (Section(text.split()[1] if code == "de" else "", (Passage(text),)),))
            for code, text in TEXTS.items()
        )
        yield store


async def found(store, query="", **options):
    return [hit.doc_id for hit in (await store.search(query, **options)).hits]


async def test_other_forms_of_a_word_match_with_or_without_accents(store):
    queries = {"Antrag": "de", "Abteilungen": "de", "cheval": "fr", "securite": "fr"}
    queries |= {"canción": "es", "заявление": "ru", "ежегодного": "ru", "restarting": "en"}
    for query, code in queries.items():
        assert await found(store, query) == [code], query
        assert await found(store, filter=f'text("{query}")') == [code], query
    assert await found(store, filter='heading("Antrag")') == ["de"]
    assert await found(store, '"von der"') == ["de"]
    assert await store.suggest("Abteilnug") == "abteilung"
    for slip in ("ежегондый", "жегодный", "ижегодный"):
        assert await store.suggest(slip) == "ежегодный", slip


async def test_one_languages_rules_do_not_touch_another(store):
    assert await found(store, "processes die") == ["en"]
    assert await found(store, "serve") == ["de"]  # The German stem of "Server", not the English.


async def test_a_word_is_no_rarer_for_being_in_the_rarer_language(store):
    await store.put(Document(f"e{n}", (Passage("A server."),)) for n in range(5))
    await store.put(Document(f"x{n}", (Passage("Other things."),)) for n in range(20))
    assert (await found(store, "server"))[0] == "e0"


async def test_an_answer_is_found_and_another_subject_declined(store):
    search = TreeSearch(store)
    answers = {
        "Wer hat den Antrag unterschrieben?": "de",
        "休暇を申請するには?": "ja",
        "りんごは?": "ja",
    }
    for question, code in answers.items():
        assert (await search.ask(question)).text == TEXTS[code]
    for question in "Wie werden die Nudeln von der Oma gekocht?", "カレーはどのように作りますか":
        assert (await search.ask(question)).status == "no_evidence"


async def test_a_stated_language_wins_and_changing_it_indexes_again(address, tmp_path):
    (folder := tmp_path / "notes").mkdir()
    (folder / "a.md").write_text("Katzen")
    (folder / "b.csv").write_text("id,text\n1,Katzen\n")
    async with open_store(address) as store:
        await index_paths(store, folder)
        assert await found(store, "Katze") == []
        assert (await index_paths(store, folder, language="German")).changed == 2
        assert len(await found(store, "Katze")) == 2
        assert (await index_paths(store, folder, language="de-AT")).unchanged == 2
        with pytest.raises(InputError, match="no stemmer"):
            await store.put([Document("c", language="elvish")])


@pytest.mark.parametrize("text", ["", "São Paulo, Köln", "de la", "x = die(per, con) if a else b"])
def test_english_is_assumed_when_it_is_unsure(text):
    assert detect_language([text]) == "en"


@pytest.mark.parametrize("code", LANGUAGES)
async def test_every_language_can_be_stated(code):
    async with open_store(":memory:") as store:
        await store.put([Document("a", (Passage("Kubernetes 1.30"),), language=code)])
        assert await found(store, "kubernetes") == ["a"]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("東京の天気は何ですか", ["東京", "天気"]),
        ("青森のりんごはどこで買えますか", ["青森", "りん", "んご", "買"]),
        ("です", ["です"]),
    ],
)
def test_a_japanese_query_keeps_its_content_words(query, words):
    assert query_words(query) == words
