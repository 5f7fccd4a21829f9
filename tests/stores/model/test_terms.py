import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from frameweave.frames import InputError
from frameweave.stores.model.terms import (
    MAX_QUERY_LENGTH,
    MAX_TERM_LENGTH,
    _indexed_words,
    find_matches,
    part_terms,
    query_terms,
    required_terms,
    term_of,
    terms,
)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Sorting TAPES", "sorted tape"),
        ("Zürich", "zu\u0308rich"),
        ("Zürich", "ZURICH"),
        ("Łódź, Tromsø, Đà Nẵng", "lodz tromso da nang"),
        ("Diyarbak\u0131r DİYARBAKIR", "diyarbakir diyarbakir"),
        ("Næstved Œuvre", "naestved oeuvre"),
        ("Hawai\u02bbi don\u02bct", "Hawaii don't"),
        ("Straße", "strasse"),
        ("\ufb01le \uff21\uff22", "file ab"),
        ("hy\u00adphen", "hyphen"),
        ("don\u2019t", "don't"),
        ("Rust's", "rust"),
        ("snake_case", "snake-case"),
    ],
)
def test_spellings_of_one_word_give_one_term(one, other):
    assert terms(one) == terms(other) != []


def test_languages_named_by_symbols_stay_apart():
    assert terms("C, C++ and C#; page.c#top") == ["c", "c++", "and", "c#", "page", "c", "top"]


def test_unspaced_text_is_indexed_by_pairs_and_characters():
    assert terms("用SQL查数据") == ["用", "sql", "查数", "数据", "查", "数", "据"]
    assert query_terms("查数据") == ["查数", "数据"]


def test_stop_words_do_not_rank_but_are_required():
    assert query_terms("the tape of the tapes") == ["tape", "tape"]
    assert query_terms("to be") == ["to", "be"]
    assert required_terms("the tape of the tapes") == ["the", "tape", "of"]


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("getUserProfile()", "get user profile"),
        ("XMLHttpRequest", "xml http request"),
        ("utf8String", "utf8 string"),
        ("iPhone", "phone"),
        ("URLs IPv6 Paris NASA", ""),
    ],
)
def test_a_camel_case_name_is_indexed_whole_and_by_its_parts(name, parts):
    assert terms(name) == terms(name.lower()) + terms(parts)
    assert part_terms(name) == terms(parts)
    assert required_terms(name) == query_terms(name) == terms(name.lower())


def test_a_stop_word_in_capitals_is_a_word_of_its_own():
    assert terms("Tell us of US law") == ["tell", "us", "of", "us", "US", "law"]
    assert query_terms("is it an IT job") == ["IT", "job"]
    assert query_terms("US HOLIDAYS") == ["US", "holiday"]
    assert query_terms("WHAT IS A TAPE") == ["tape"]


def test_limits():
    assert terms("7" * (MAX_TERM_LENGTH + 1)) == ["7" * MAX_TERM_LENGTH]
    assert len(query_terms("x " * (MAX_QUERY_LENGTH // 2))) == 5
    with pytest.raises(InputError, match="limit is 10,000"):
        query_terms("x" * (MAX_QUERY_LENGTH + 1))


def test_matches_are_found_in_the_text_as_written():
    text = "Sorted CAFÉS in C++, and 关系型数据库."
    spans = find_matches(text, "the sort of cafe, c++ and 数据库")
    assert [text[start:end] for start, end in spans] == ["Sorted", "CAFÉS", "C++", "数据库"]


@given(st.text())
def test_fts5_splits_terms_only_where_we_do(text):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("""CREATE VIRTUAL TABLE t USING fts5 (x, tokenize = "ascii tokenchars '+#'")""")
        db.execute("CREATE VIRTUAL TABLE v USING fts5vocab (t, instance)")
        db.execute("INSERT INTO t VALUES (?)", (" ".join(terms(text)),))
        assert [term for (term,) in db.execute("SELECT term FROM v ORDER BY offset")] == [
            term.lower() if term.isascii() else term for term in terms(text)
        ]
    assert set(required_terms(text)) <= set(terms(text))


@given(st.text("aCst1 '+#_.-\n\u2019\u00a0\u0301\u00c9\u6570\u636e\ud800", max_size=30))
def test_caching_tokens_changes_no_term(text):
    assert sorted(terms(text)) == sorted(map(term_of, _indexed_words(text)))
