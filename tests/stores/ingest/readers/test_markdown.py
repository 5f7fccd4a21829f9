import pytest
from hypothesis import given
from hypothesis import strategies as st

from frameweave.stores import Document
from frameweave.stores.ingest import PASSAGE_LIMIT
from frameweave.stores.ingest.readers import markdown
from frameweave.stores.ingest.readers.headers import FRONT_MATTER_LIMIT
from frameweave.stores.ingest.structure.sections import TITLE_LIMIT, build_tree
from frameweave.stores.model.documents import place_passages

GUIDE = """\
Before any heading.

# The `main` *guide* {#top}

<!-- a comment -->
<a id="old"></a>

Opening words.

###\u00a0Skips a level

```sh
# not a heading

ls
```

Setext
------

> # Quoted, so no heading

<h2>In HTML</h2>

## Empty
"""


def passages(text):
    tree = build_tree(markdown.read(text.encode()))
    return [placed.passage for placed in place_passages(Document("d", tree))] if tree else []


async def test_headings_nest_and_passages_cite_their_lines(folder):
    top = "The main guide"
    assert await folder.passages("a.md", GUIDE) == [
        ((), 1, 1, "Before any heading."),
        ((top,), 8, 8, "Opening words."),
        ((top, "Skips a level"), 12, 16, "```sh\n# not a heading\n\nls\n```"),
        ((top, "Setext"), 21, 21, "> # Quoted, so no heading"),
        ((top, "In HTML"), 23, 23, "<h2>In HTML</h2>"),
        ((top, "Empty"), 25, 25, "## Empty"),
    ]


def test_only_real_line_ends_count():
    [passage] = passages("# A\r\n\rone\x0c\u2028two\x85\nthree\n")
    assert (passage.start_line, passage.end_line) == (3, 4)


@pytest.mark.parametrize(
    "matter",
    [
        "---\ntitle: Rust, a tour\ndate: 1975-03-04\ntag: x\n---",
        "---  \nTitle: 'Rust, a tour'\nDate: March 4, 1975\ntag: x\n...",
        '+++\ntitle = "Rust, a tour"\ndate = 1975-03-04\ntag = "x"\n+++',
    ],
)
async def test_front_matter_gives_title_date_and_metadata(folder, matter):
    assert await folder.passages("a.md", f"{matter}\nText.") == [((), 6, 6, "Text.")]
    [hit] = await folder.hits('temporal(start="1975-03-04T12:00", end="1975-03-05")')
    assert (hit.title, hit.metadata) == ("Rust, a tour", {"date": "1975-03-04", "tag": "x"})


def test_front_matter_that_is_not_quite_yaml_is_still_read():
    assert markdown.read(b"---\ntitle: Rust: a tour\n---\n").fields == {"title": "Rust: a tour"}


def test_aliases_in_front_matter_are_not_expanded():
    assert markdown.read(b"---\na: &a [x, x]\nb: [*a, *a]\n---\n").fields["b"] == "[*a, *a]"


def test_an_opening_rule_is_not_front_matter():
    assert passages("---\n\nKept words.\n\n---\n\nMore.")[0].text.startswith("Kept words.")


def test_front_matter_past_the_limit_is_text():
    assert markdown.read(b"---\na: " + b"x" * FRONT_MATTER_LIMIT + b"\n---\n").fields == {}


def test_mail_headers_past_the_limit_are_text():
    line = b"  logged\n"
    assert markdown.read(b"Date: today\n" + line).fields == {"date": "today logged"}
    assert markdown.read(b"Date: today\n" + line * (FRONT_MATTER_LIMIT // len(line))).fields == {}


def test_a_passage_may_reach_the_limit_and_not_pass_it():
    assert len(passages("x" * PASSAGE_LIMIT)) == 1
    assert len(passages("x" * (PASSAGE_LIMIT + 1))) == 2


def test_code_stays_whole_and_with_the_sentence_that_announces_it():
    code = "```\n" + "line\n\n" * 120 + "```"
    first, second = passages(f"{'word ' * 180}\n\nRun this:\n\n{code}")
    assert (first.end_line, second.text) == (1, f"Run this:\n\n{code}")


def test_a_long_line_is_cut_between_sentences():
    assert {p.text[-6:] for p in passages("It is a short one. " * 300)} == {"t one."}


async def test_a_heading_past_the_limit_is_kept_as_text(folder):
    [(path, _, _, text)] = await folder.passages("a.md", f"# {'x' * TITLE_LIMIT}y\n\nBody.")
    assert path == ("x" * TITLE_LIMIT,)
    assert "xy\n\nBody." in text


LINES = st.sampled_from(
    ["", "", "```", "- item", "    code", "Ends:", "> q", "word " * 90, "z" * 1600]
)


@given(st.lists(LINES, max_size=40))
def test_passages_are_capped_verbatim_and_lose_nothing(lines):
    found = passages("\n".join(lines))
    for passage in found:
        assert 0 < len(passage.text) <= PASSAGE_LIMIT
        assert passage.text in "\n".join(lines[passage.start_line - 1 : passage.end_line])
    assert "".join("".join(p.text for p in found).split()) == "".join("".join(lines).split())


@pytest.mark.parametrize(
    "matter",
    [
        "---\ntitle: Rust: a tour\n# A comment.\ntags:\n- a\n- b\n---",
        '{\n  "title": "Rust: a tour",\n  "tags": ["a", "b"]\n}',
    ],
)
def test_lists_survive_in_loose_yaml_and_in_json(matter):
    outline = markdown.read(f"{matter}\nText.".encode())
    assert outline.fields == {"title": "Rust: a tour", "tags": ["a", "b"]}
    assert len(outline.parts) == 1


def test_deeply_nested_front_matter_is_kept_as_written():
    assert markdown.read(b"---\na: " + b"[" * 2000 + b"\n---\n").fields == {"a": "[" * 2000}


def test_lines_are_counted_right_after_wide_characters_and_indented_blocks():
    found = passages("# 日本語 😀\n\n- é\n\n  # In the list\n\n # Two\n\n[^1]: ü\n\n  # Three\nEnd")
    assert [(p.start_line, p.end_line) for p in found] == [(3, 5), (9, 9), (12, 12)]
