"""Formats an answer for a terminal: what answers, the passage around it, and where else to look."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from frameweave.frames import Citation
from frameweave.harness.tree_search import Alternative, Answer, Statement
from frameweave.stores.ingest.formats import named_place
from frameweave.stores.model.languages import ENGLISH
from frameweave.stores.model.results import headings_in
from frameweave.stores.model.terms import find_matches

from ._markup import render
from ._terminal import ascii_only, one_line, safe

WEAK = 0.6
"""The confidence below which a match is called weak."""
PASSAGE_LINES = 12
LINES_BEFORE_LEAD = 3
WIDEST = 100


def show(answer: Answer, question: str) -> None:
    """Print an answer, with the question's words highlighted."""
    if answer.status != "found":
        print(f"No evidence: {answer.reason}.")
        return
    evidence = answer.leaf.evidence if answer.leaf else None
    page = _AnswerPage(question, evidence.language if evidence else ENGLISH)
    if answer.statements:
        page.statements(answer.statements)
    elif answer.confidence < WEAK:
        page.print(Text("Weak match: this may not answer the question.\n", "yellow"))
    page.passage(answer)
    if answer.alternatives:
        page.print(Text("\nSee also", "bold"))
    for other in answer.alternatives:
        page.runner_up(other)


class _AnswerPage:
    """Rich is given `Text` and never strings, so nothing in a document is read as its markup."""

    def __init__(self, question: str, language: str) -> None:
        self._question = question
        self._language = language
        self._console = Console()
        self._width = max(20, min(self._console.width, WIDEST))

    def print(self, text: Text) -> None:
        self._console.print(text, soft_wrap=True)

    def statements(self, statements: Sequence[Statement]) -> None:
        sources = list(dict.fromkeys((_place(s.citations, s.path), s.quote) for s in statements))
        written = Text()
        for said in statements:
            number = sources.index((_place(said.citations, said.path), said.quote)) + 1
            written.append(safe(said.text), "bold").append(f" [{number}] ", "cyan")
        self._paragraph(written)
        for number, (place, quote) in enumerate(sources, 1):
            shown = safe(" ".join(quote.split()))
            self.print(Text.assemble((f"  [{number}] {place}", "cyan"), (f' "{shown}"', "dim")))
        self.print(Text())

    def passage(self, answer: Answer) -> None:
        lead = _lead(answer)
        lines = render(answer.text, _source(answer))
        is_whole = _flat(lines).plain == lead.plain
        if is_whole or not answer.statements:
            lead.stylize("bold")
            self._paragraph(self._highlighted(lead))
            self.print(Text())
        if headings := _headings(answer):
            self.print(Text(headings))
        self.print(Text(_place(answer.citations, answer.path), "bold cyan"))
        if not is_whole:
            margin = Text("| " if ascii_only() else "│ ", "dim")
            for line in self._around(lines, lead.plain):
                self.print(Text.assemble(margin if line.plain else margin[:1], line))

    def runner_up(self, other: Alternative) -> None:
        place = _place(other.citations, other.path)
        self.print(Text.assemble("  ", (place, "cyan"), f"  {_headings(other)}".rstrip()))
        lead = self._highlighted(_lead(other))
        if lead.cell_len > self._width - 4:
            lead.truncate(self._width - 7)
            lead.append("...")
        self.print(Text.assemble("    ", lead))

    def _paragraph(self, text: Text) -> None:
        # In a pipe it stays one line, which is easier to search and to cut out.
        for line in text.wrap(self._console, self._width) if self._console.is_terminal else [text]:
            line.rstrip()
            self.print(line)

    def _around(self, lines: list[Text], lead: str) -> list[Text]:
        """Wrap the lines, and keep those around the lead. Code often follows it, so it is early."""
        wrapped: list[Text] = []
        anchor = None
        for line in lines:
            pieces = self._highlighted(line).wrap(self._console, self._width - 2)
            if anchor is None and (at := " ".join(line.plain.split()).find(lead[:40])) >= 0:
                anchor = len(wrapped) + at * len(pieces) // max(len(line), 1)
            wrapped += pieces
        start = max(0, min((anchor or 0) - LINES_BEFORE_LEAD, len(wrapped) - PASSAGE_LINES))
        shown = wrapped[start : start + PASSAGE_LINES]
        for line in shown:
            line.rstrip()
        cut = [Text("...", "dim")]
        return cut * (start > 0) + shown + cut * (start + PASSAGE_LINES < len(wrapped))

    def _highlighted(self, text: Text) -> Text:
        for start, stop in find_matches(text.plain, self._question, [self._language]):
            text.stylize("bold yellow", start, stop)
        return text


def _source(passage: Answer | Alternative) -> str:
    return passage.citations[0].source if passage.citations else ""


def _lead(passage: Answer | Alternative) -> Text:
    # A row on its own is no table to a parser.
    lead = passage.lead
    if lead.startswith("|"):
        lead = " ".join(" ".join(line.strip("| ") for line in lead.splitlines()).split())
    return _flat(render(lead, _source(passage)))


def _flat(lines: list[Text]) -> Text:
    parts = (line[len(line) - len(line.plain.lstrip()) :] for line in lines if line.plain.strip())
    return Text(" ").join(parts)


def _headings(passage: Answer | Alternative) -> str:
    return one_line(" > ".join(headings_in(passage.path, _source(passage))))


def _place(citations: Sequence[Citation], path: Sequence[str]) -> str:
    def place(cited: Citation) -> str:
        lines = "" if cited.start_line is None else f":{cited.start_line}-{cited.end_line}"
        return named_place(cited, path) or cited.source + lines

    return one_line(", ".join(map(place, citations)))
