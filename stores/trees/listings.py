"""Tells passages that only list, link or log a thing from those that explain it.

A changelog's entry or a link is short and names its subject exactly, so by words alone it beats
the page that it refers to.
"""

import re
from collections.abc import Sequence

LISTING_SHARE = 0.55
"""What a passage keeps of its score if it is a log, or has nothing but links."""
FEW_LINKS = 0.3
"""Up to this share of a passage may be links at no cost."""
SAMPLE_LENGTH = 3000

_VERSION = r"v?\d+\.\d+(?:\.[\dx]+)*(?:[-.]?(?:a|alpha|b|beta|rc|dev|post)\.?\d*)?"
_LOG_NAME = re.compile(
    r"(?:change[-_ ]?logs?|release[-_ ]?notes|what'?s[-_ ]?new"
    r"|(?:version|release|revision) history)"
    r"(?:[-_ ](?:in |for )?[\w. -]{0,24}\d)?(?:\.\w+)*|(?:changes|news|history)\.(?:md|rst|txt)",
    re.IGNORECASE,
)
# A version and perhaps a date, and nothing else: "3.2 Data types" is a chapter.
_RELEASE = re.compile(
    rf"(?:(?:version|release) )?\[?{_VERSION}\]?\W+(?:\w+\W+){{0,3}}(?:19|20)\d\d\b[\d\W]*"
    rf"|(?:version |release |(?=v)){_VERSION}|\[?unreleased\]?",
    re.IGNORECASE,
)
_ASKS_FOR_LOG = re.compile(
    r"\d\.\d|\b(?:change ?logs?|changes|history|what(?:'s| is) new|(?:which|what|since) version"
    r"|release[sd]?|added|removed|changed|fixed|deprecated|dropped|introduced)\b",
    re.IGNORECASE,
)
_LIST_HEADING = re.compile(
    r"(?:table of )?contents|index|see also|further reading|related (?:pages|links|topics)",
    re.IGNORECASE,
)
_LINK = (
    r"(?:\[[^\n]{1,200}?\](?:\([^\s)]*\)|\[[^\]\n]*\])|`[^`\n]+`__?|:\w+:`[^`\n]+`|<?https?://\S+)"
)
_LISTING = re.compile(
    rf"""(?mx)
    ^[ \t]*+(?:[-*+|]|\d+\.)?[ \t]*+\*?\*?{_LINK}\*?\*?
      (?:[ \t]*+[-:|\u2013\u2014].{{0,120}}|[ \t.,]*)$
    | ^[ \t]*+(?:\[[^\]\n]+\]:|\.\.[ ]_[^\n:]+:)[ ]\S+$
    | ^[ \t]*+(?:\.\.[ ]auto\w+::|:::)[ ][\w.]+$(?:\n[ \t]+:.*)*
    | ^[ \t]*+\.\.[ ](?:toctree|autosummary)::.*(?:\n(?:[ \t].*)?$)*
    | ^```\{{toctree\}}[^`]*
    """
)


def asks_for_log(query: str) -> bool:
    """Whether a question is about versions or changes, which a log answers best."""
    return bool(_ASKS_FOR_LOG.search(query))


def is_log(path: Sequence[str]) -> bool:
    """Whether the folders, file and headings above a passage are those of a changelog."""
    return any(_LOG_NAME.fullmatch(title) or _RELEASE.fullmatch(title) for title in path)


def link_share(text: str, heading: str) -> float:
    """The share of a passage, from 0 to 1, that only points elsewhere."""
    if _LIST_HEADING.fullmatch(heading):
        return 1.0
    text = text[:SAMPLE_LENGTH]
    return sum(len(match[0]) for match in _LISTING.finditer(text)) / max(len(text), 1)


def score_share(text: str, path: Sequence[str], *, logs_wanted: bool) -> float:
    """What a passage keeps of its score: from `LISTING_SHARE`, up to 1 if it explains."""
    if is_log(path):
        return 1.0 if logs_wanted else LISTING_SHARE
    links = max(0.0, link_share(text, "".join(path[-1:])) - FEW_LINKS) / (1 - FEW_LINKS)
    return 1 - (1 - LISTING_SHARE) * links
