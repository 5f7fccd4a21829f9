"""What `ask` shows of an answer: the lead, the rendered passage and the runners-up."""

import json

import pytest

from frameweave.cli import main
from frameweave.cli._markup import render


@pytest.fixture
def ask(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def ask(question, *options, **files):
        for name, text in files.items():
            (tmp_path / name.replace("_", ".")).write_text(text, encoding="utf-8")
        assert main(["ask", str(tmp_path), question, *options]) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in options else out

    return ask


def test_the_lead_comes_first_then_the_cut_passage_then_two_other_sections(ask):
    steps = "".join(f"- Step {n}\n" for n in range(20))
    shown = ask(
        "how do I bleed a radiator?",
        a_md=f"# Heat\n\n{steps}\nTo **bleed** a [radiator](http://x), turn the `key`.\n\n{steps}",
        b_md="# Air\n\nBleed the pump, not the radiator.\n\n# Paint\n\nA radiator may bleed rust.",
        c_md="# Hose\n\nDrain it.",
        d_md="# Bleed\n\nSee to the radiator, the taps and the boiler.",
    )
    assert shown.count("\n  ") == 4
    assert "c.md" not in shown
    shown = ask("which key do I turn?")
    assert shown.startswith("To bleed a radiator, turn the key.\n\nHeat\na.md:3-45\n│ ...\n")
    assert "│ To bleed a radiator, turn the key.\n" in shown
    assert len(shown.splitlines()) == 18


def test_runners_up_come_best_first_and_never_from_the_answers_section(ask):
    filler = "Other words fill this paragraph up. " * 30
    text = f"# Valve\n\nA valve leaks. {filler}\n\nThe valve leaks again. {filler}"
    files = {"b_md": f"# Tap\n\nIts valve leaks. {filler}", "c_md": f"# Tank\n\nA valve. {filler}"}
    found = ask("valve leaks", "--json", a_md=text, **files)
    sources = [one["citations"][0]["source"] for one in (found, *found["alternatives"])]
    assert sources[:2] == ["a.md", "b.md"]
    assert sources.count("a.md") == 1
    assert found["alternatives"][0]["lead"].startswith("Its valve leaks.")


def test_a_weak_match_says_so(ask):
    files = {"a_md": "# Boiler\n\nHave it checked yearly.", "b_md": "# Car\n\nCheck the pressure."}
    assert not ask("boiler", **files).startswith("Weak")
    assert ask("boiler pressure warranty").startswith("Weak match")
    assert (
        ask("boiler pressure warranty", "--json")["confidence"]
        < ask("boiler", "--json")["confidence"]
    )


def test_a_terminal_gets_the_questions_words_highlighted(ask, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[1;33mvalves\x1b[0m" in ask("valve", a_md="Oil the valves.")


@pytest.mark.parametrize(
    ("name", "text", "lead"),
    [
        ("a_md", "Pipes rust in time. A valve may leak too. Oil it every year. Then rest a while.",
         "A valve may leak too. Oil it every year."),
        ("a_md", "```\nvalve.leak()\n```\n\nThis makes a valve leak.", "This makes a valve leak."),
        ("a_md", "Run it like this:\n\n```\nopen()\nvalve.leak()\n```", "valve.leak()"),
        ("a_md", '<Figure of="valve leak">\n\nA valve can leak.', "A valve can leak."),
        ("a_md", "| a | b |\n|---|---|\n| valve | leak |\n| tap | drip |", "| valve | leak |"),
        ("a_rst", "Try::\n\n    valve.leak()\n\nNo valve will leak.", "No valve will leak."),
        ("a_rst", ".. code-block:: sh\n\n    valve leak\n\nNo valve will leak.",
         "No valve will leak."),
        ("a_rst", "Mind each valve.\n\n.. warning::\n\n    A valve may\n    leak.",
         "A valve may\n    leak."),
        ("a_rst", "+--+--+\n| valve | may leak, |\n|  | or stick |\n+--+--+\n| tap | drips |",
         "| valve | may leak, |\n|  | or stick |"),
        ("a_md", "Stop a valve leak with:\n\n```sh\nfix --all\n```\n\nThen rest.",
         "Stop a valve leak with:\n\n```sh\nfix --all\n```"),
        ("a_md", "# Valve leak\n\n- Default: 10\n\nHow much may drip.", "How much may drip."),
    ],
)  # fmt: skip
def test_the_lead_is_the_prose_that_answers(ask, name, text, lead):
    assert ask("valve leak", "--json", **{name: text})["lead"] == lead


def test_a_lead_shows_the_command_that_it_announces(ask):
    text = "Stop a leak with:\n\n```sh\nfix --all\n```\n\nThen rest."
    assert ask("leak", a_md=text).startswith("Stop a leak with: fix --all\n")


def test_the_lead_of_an_endless_sentence_is_cut_around_the_match(ask):
    found = ask("valve", "--json", a_txt="word " * 150 + "valve valve " + "word " * 100)
    assert "valve" in found["lead"]
    assert len(found["lead"]) <= 400
    assert found["lead"] in found["text"]


@pytest.mark.parametrize(
    ("source", "text", "lines"),
    [
        ("a.md", "A *b*\n[c][d] {func}`~e`<!-- f --> Vec<T>", ["A b c e Vec<T>"]),
        ("a.md", "3. a\n4. b\n   - c", ["3. a", "4. b", "  - c"]),
        ("a.md", "| a | b |\n|-|-|\n| 1 | 2 |", ["a | b", "1 | 2"]),
        ("a.md", "```py\nx[1][2]\n{{#include a}}\n```\n<p>&amp;</p>", ["  x[1][2]", "", "&"]),
        ("a.md", "!!! note\n    Mind it.", ["Note: Mind it."]),
        ("a.md", "&#27;[2J <p>", ["\\x1b[2J <p>"]),
        ("a.md", "<!-- only this -->", ["<!-- only this -->"]),
        ("a.rst", ":func:`a` ``b``\n`c <http://x>`_ **d**::\n\n  *e*", ["a b c d:", "", "  *e*"]),
        ("a.rst", ".. _x:\n\n.. note:: Hi\n\n.. code:: c\n  :n:\n\n  y", ["Note: Hi", "", "  y"]),
        ("a.txt", "2 *a* [b](c)", ["2 *a* [b](c)"]),
    ],
)  # fmt: skip
def test_markup_is_rendered(source, text, lines):
    assert [line.plain for line in render(text, source)] == lines
