"""Picks the one or two sentences of a passage that answer a question."""

import re

from frameweave.stores.model.terms import find_matches, query_terms, term_of, terms
from frameweave.stores.trees.rerank import FILLER_TERMS, FILLER_WEIGHT, in_language

from ..quoting import sentences
from .values import Candidate

LEAD_LIMIT = 400
SEARCHED_LENGTH = 6000
"""Four times the longest passage of a file. It bounds the time that odd text can take."""
TITLE_WORD_WEIGHT = 0.3
"""A word of the headings is what the whole passage is about, so it singles out no sentence."""
CODE_WEIGHT = 0.4
"""Code leads only if it has much more of the question than any sentence."""

_FENCED = re.compile(r"(?ms)^[ \t]*(`{3,}+|~{3,}+)[^\n]*\n(.*?)(?:^[ \t]*\1[`~]*[ \t]*$|\Z)")
# Lines that say nothing to a reader: tags, comments, link targets, directives and table rules.
_MARKUP = re.compile(
    r"""(?mx) ^[ \t]*(?:
        </?[A-Za-z][^<>\n]*> | <!--(?s:.{0,2000}?)--> | \[[^\]\n]+\]:[ ]\S+ | \{[{%].*[}%]\}
        | \.\.[ ]_.* | \.\.[ ][\w:-]+::(?:[ ]\S+)? | (?:!!!|:::).* | [-=+|: ]{3,}
    )[ \t]*$"""
)
# In reStructuredText: after a code directive, or after "::" on a line that is no directive.
_INDENTED_CODE = re.compile(
    r"""(?mx) (?: ^[ \t]*+\.\.[ ](?:code|code-block|sourcecode)::.* | ^(?![ \t]*+\.\.[ ]).*:: )\n
    ( (?:[ \t]*+\n)*+ (?:[ \t]{2,}+\S.*(?:\n\s*\n|\n|\Z))+ )"""
)
# One line of code that a sentence announces with a colon.
_ANNOUNCED_CODE = re.compile(r"(?<=:)\s*\n(`{3,}+|~{3,}+)[^\n]*\n[^\n]+\n\1(?=\s|\Z)")
# In a grid table, a row goes on in the lines whose first cell is empty.
_REST_OF_ROW = re.compile(r"(?<=\|)(?:\n[ \t]*+\| ++\|.*)+(?=\n[ \t]*\+[-=])")
_SAME_PARAGRAPH = re.compile(r"[ \t]*(?:\n[ \t>]*)?")
_ROW_OR_ITEM = re.compile(r"[-*+] |\d{1,3}[.)] |[|{]")


def lead_of(text: str, candidate: Candidate) -> str:
    """Return the sentence with most of the question's rare words, and the next one if it fits.

    The result is an exact part of `text`, of at most `LEAD_LIMIT` characters.
    """
    weights = _weights(candidate)
    prose, code = _spans(text[:SEARCHED_LENGTH])

    def score(span: tuple[int, int]) -> float:
        found = set(terms(text[slice(*span)], candidate.language))
        return sum(weight for term, weight in weights.items() if term in found)

    scored = [(score(span), not _ROW_OR_ITEM.match(text, span[0]), span) for span in prose]
    scored += [(CODE_WEIGHT * score(span), False, span) for span in code]
    # Of equals, a sentence says more than an item such as "- Default: 10".
    best = max(scored, key=lambda each: each[:2], default=(0, False, (0, len(text))))[2]
    start, end = best
    for next_start, next_end in prose[prose.index(best) + 1 :][:1] if best in prose else ():
        follows = _SAME_PARAGRAPH.fullmatch(text, end, next_start)
        if follows and next_end - start <= LEAD_LIMIT and not _ROW_OR_ITEM.match(text, next_start):
            end = next_end
    rest = _ANNOUNCED_CODE.match(text, end) or _REST_OF_ROW.match(text, end)
    if rest and rest.end() - start <= LEAD_LIMIT:
        end = rest.end()
    return _shortened(text[start:end], candidate)


def _weights(candidate: Candidate) -> dict[str, float]:
    language = candidate.language
    words = in_language(candidate.terms, candidate.query, language)
    weights = {term_of(word.word, language): word.weight for word in words}
    weights = weights or dict.fromkeys(query_terms(candidate.query), 1.0)
    evidence = candidate.leaf.evidence
    in_titles = {term_of(word, language) for word in evidence.in_titles} if evidence else set()
    for term in weights:
        weights[term] *= FILLER_WEIGHT if term in FILLER_TERMS else 1
        weights[term] *= TITLE_WORD_WEIGHT if term in in_titles else 1
    return weights


def _spans(text: str) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """Where the sentences of `text` are, and where its lines of code are."""
    code: list[tuple[int, int]] = []

    def blank(match: re.Match[str]) -> str:
        # Line breaks keep every offset as it is, and end the sentence before them.
        return "\n" * len(match[0])

    def set_aside(match: re.Match[str]) -> str:
        lines = re.compile(r"\S.*").finditer(text, *match.span(match.lastindex or 0))
        code.extend(line.span() for line in lines)
        return blank(match)

    def set_aside_indented(match: re.Match[str]) -> str:
        opening = match.start(1) - match.start()
        return match[0][:opening] + set_aside(match)[opening:]

    rest = _INDENTED_CODE.sub(set_aside_indented, _FENCED.sub(set_aside, text))
    rest = _MARKUP.sub(blank, rest)
    prose, end = [], 0
    for sentence in sentences(rest):
        start = rest.index(sentence, end)
        end = start + len(sentence)
        prose.append((start, end))
    return prose, code


def _shortened(sentence: str, candidate: Candidate) -> str:
    """Cut a sentence that is too long, such as a record, to the part with its first match."""
    if len(sentence) <= LEAD_LIMIT:
        return sentence
    matches = find_matches(sentence, candidate.query, [candidate.language])
    first = matches[0][0] if matches else 0
    start = max(0, min(first - LEAD_LIMIT // 4, len(sentence) - LEAD_LIMIT))
    if start:
        start = sentence.find(" ", start, first) + 1 or start
    part = sentence[start : start + LEAD_LIMIT]
    return part if start + LEAD_LIMIT >= len(sentence) else part.rpartition(" ")[0] or part
