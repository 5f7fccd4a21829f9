"""The oracle judges every backend, so its own answers are pinned here by example."""

from datetime import datetime
from random import Random

import pytest
from hypothesis import given, settings

from frameweave.stores.filters import parse_filter
from frameweave.stores.model.documents import Box, Document, Fact, Passage, Period, Section
from frameweave.testing.filter_oracle import FilterOracle
from frameweave.testing.random_filters import PREDICATES, QUERIES, random_documents, random_filter

from .strategies import filters_over

DOCUMENTS = [
    Document(
        "la",
        (Passage("tape"), Section("Drums", (Passage("sorting tapes"),))),
        path=("ab", "la"),
        metadata={"status": "Final", "year": 1975, "tags": ["x", "y"]},
        facts=(
            Fact("written_at", time=Period.at(datetime(1975, 1, 1))),
            Fact("located_in", place=Box.at(lon=-118.2, lat=34)),
            Fact("cites", "fiji"),
        ),
    ),
    Document(
        "fiji",
        (Passage("sort"),),
        path=("a", "fiji"),
        metadata={"status": "Draft", "year": "1975", "tags": []},
        facts=(
            Fact("written_at", time=Period(datetime(1976, 1, 1), None)),
            Fact("located_in", place=Box(177, -19, -178, -16)),
        ),
    ),
    Document("bare", metadata={"status": None}),
]
LA, FIJI, BARE = {"la#1", "la#3"}, {"fiji#1"}, {"bare#1"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("and()", LA | FIJI | BARE),
        ("or()", set()),
        ('text("sort drum")', {"la#3"}),
        ('text("?")', set()),
        ('text("sort tape", limit=1)', {"la#3"}),
        ('cites("fiji")', LA),
        ('graph(relation="cites", temporal=temporal(1975))', set()),
        ("written_between(1975, 1976)", LA),
        ("written_between(1974, 1975)", set()),
        ('temporal(1980, 1990, relation="contains")', FIJI),
        ('temporal(1975, 1990, relation="within")', LA),
        ('temporal(1976, relation="before")', LA),
        ('temporal(1976, relation="after")', FIJI),
        ("located_in(167, 0, -67, 60)", LA),
        ('spatial(170, -20, -170, 0, relation="within")', FIJI),
        ('spatial(178, -18, 179, -17, relation="contains")', FIJI),
        ('spatial(-177, -90, 176, 90, relation="disjoint")', FIJI),
        ('leaf_scope(path="a")', FIJI),
        ('tree(path="ab/la")', {"la#1"}),
        ('tree(node_id="la#2")', {"la#3"}),
        ('leaf_scope(node_id="la#0")', LA),
        ('field("status", ne="Final")', FIJI | BARE),
        ('field("status", exists=true)', LA | FIJI),
        ('field("status", contains="raf")', FIJI),
        ('field("year", gte=1975)', LA),
        ('field("tags", in=["y", "z"])', LA),
        ('predicate("longer", args={than: 4})', {"la#3"}),
    ],
)
def test_examples(text, expected):
    rankings = {"sort tape": ["fiji#1", "la#3", "la#1"]}
    oracle = FilterOracle(DOCUMENTS, predicates=PREDICATES, rankings=rankings)
    assert oracle.select(parse_filter(text)) == expected


RANDOM = random_documents(Random(0), 20)
ORACLE = FilterOracle(RANDOM, predicates=PREDICATES)
ORACLE.rankings = dict.fromkeys(QUERIES, tuple(row.node_id for row in ORACLE.rows))


def test_many_random_filters_select_some_passages_but_not_all():
    rng = Random(0)
    sizes = [len(ORACLE.select(random_filter(rng, RANDOM))) for _ in range(200)]
    assert sum(0 < size < len(ORACLE.rows) for size in sizes) > 80


@settings(max_examples=30)
@given(filters_over(RANDOM), filters_over(RANDOM))
def test_the_builders_keep_the_meaning_of_what_they_flatten(left, right):
    select = ORACLE.select
    assert select(left & right) == select(left) & select(right)
    assert select(left | right) == select(left) | select(right)
    assert select(~(left & right)) == select(~left | ~right)
