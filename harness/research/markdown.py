"""Renders a report as Markdown, escaping all text from sources and requests."""

import re

from .report import Report, place_of

_MARKUP = re.compile(r"[\\`*_\[\]<>&#|~$@{]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_CONTROL_CHARACTERS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def render(report: Report) -> str:
    """Return the report as Markdown. Verification relies on the output being deterministic."""
    evidence = {item.id: item for item in report.evidence}
    blocks = [
        f"# {_inline(report.question)}",
        f"- Request: {_code(report.request_id)}\n"
        f"- Status: {report.status}\n"
        f"- Queries: {', '.join(map(_code, report.queries))}",
        "## Findings",
    ]
    for number, finding in enumerate(report.findings, 1):
        cited = evidence[finding.source_id]
        blocks += [f"**{number}.** {_code(place_of(cited))} ({_inline(cited.id)})"]
        blocks += [_fenced(finding.quote)]
    if not report.evidence:
        blocks.append("No source matched the queries.")
    elif not report.findings:
        blocks.append("The model found nothing in the evidence that bears on the question.")
    if report.evidence:
        lines = (
            f"- **{_inline(item.id)}** {item.source}, {_code(place_of(item))}, "
            f"{_inline(item.title) or 'untitled'}: [snapshot](snapshots/{item.snapshot}.txt)"
            for item in report.evidence
        )
        blocks += ["## Evidence", "\n".join(lines)]
    if report.failures:
        lines = (f"- {f.source}, {_code(f.uri)}: {_code(f.message)}" for f in report.failures)
        blocks += ["## Sources that failed", "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def _visible(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def _one_line(text: str) -> str:
    return _visible(" ".join(text.split()))


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _one_line(text))


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    ticks, pad = _ticks(text, 1), " " * ("`" in text or not text.strip())
    return f"{ticks}{pad}{_one_line(text)}{pad}{ticks}"


def _fenced(text: str) -> str:
    fence = _ticks(text, 3)
    return f"{fence}text\n{_visible(text)}\n{fence}"
