"""Draws each conversation's calls as a tree on a time axis.

Calls to one tool that follow each other share a row, so rows stay put as calls come and go.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush

from .formatting import count, duration, visible
from .markup import place, text
from .records import CallInfo

STUCK_AFTER = 5.0
"""Seconds without a frame after which a call that waits for no other is drawn as stuck."""

MAX_TIMELINE_ROWS = 300
"""No more conversations are drawn once there are this many rows."""

MAX_ALIKE = 8
"""Rows for the calls to one tool that run side by side under one caller."""

_IDLE_AFTER = 10.0  # A shorter pause between turns does not move a conversation down the page.
_MAX_INDENT = 6
_TICKS = 3
_GRID = "".join(
    f'<line x1="{n / _TICKS:.1%}" x2="{n / _TICKS:.1%}" y2="100%"/>' for n in range(_TICKS + 1)
)
_DOING = {"waiting": "waits for its calls", "blocked": "caller not reading"}

CallKey = tuple[str | None, str | None]
"""A call's node and id."""


@dataclass(frozen=True, slots=True, eq=False)
class Span:
    """A call, from its arrival until the last scan that had it."""

    call: CallInfo
    start: float
    end: float
    ended: bool = False

    @property
    def key(self) -> CallKey:
        return self.call.node, self.call.call_id

    @property
    def parent_key(self) -> CallKey:
        return self.call.parent_node, self.call.parent

    @property
    def stuck(self) -> bool:
        """Whether it holds others up. A call in a queue, or with calls of its own, is held up."""
        call = self.call
        return not self.ended and call.state in ("running", "blocked") and call.quiet >= STUCK_AFTER


def timeline(
    spans: Sequence[Span],
    now: float,
    window: float,
    wanted: str = "",
    link: Callable[[str], str] = text,
) -> str:
    """HTML for the last `window` seconds. Conversations with a stuck call come first.

    Args:
        wanted: keeps only the conversations, or the calls, with this in their name.
        link: turns the name of a conversation or a tool into HTML.
    """
    conversations = _conversations(_Tree(spans).matching(wanted) if wanted else spans, now)
    painter, sections, rows_left = _Painter(now, window, link), [], MAX_TIMELINE_ROWS
    for stream_id, tree in conversations:
        if rows_left <= 0:
            break
        rows = list(painter.rows(tree))
        rows_left -= len(rows)
        sections.append(painter.section(stream_id, tree, rows))
    if left_out := len(conversations) - len(sections):
        sections.append(f'<p class="note">And {count(left_out, "more conversation")}.</p>')
    if not sections:
        return f'<p class="note">{"No call matches." if wanted else "No calls."}</p>'
    return f'<div class="timeline">{painter.axis()}{"".join(sections)}</div>'


class _Tree:
    """Spans, linked to their parents and children."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = {span.key: span for span in spans}
        self.roots: list[Span] = []
        self.children: defaultdict[CallKey, list[Span]] = defaultdict(list)
        for span in self.spans.values():
            has_parent = span.parent_key in self.spans
            (self.children[span.parent_key] if has_parent else self.roots).append(span)
        self.stuck = [span for span in self.spans.values() if span.stuck]
        self.held_up = self.with_ancestors(self.stuck)

    def with_descendants(self, spans: Iterable[Span]) -> list[Span]:
        found = list(spans)
        seen = set(found)
        for span in found:
            below = [child for child in self.children.get(span.key, ()) if child not in seen]
            seen.update(below)
            found += below
        return found

    def with_ancestors(self, spans: Iterable[Span]) -> set[Span]:
        found: set[Span] = set()
        for start in spans:
            span: Span | None = start
            while span is not None and span not in found:
                found.add(span)
                span = self.spans.get(span.parent_key)
        return found

    def matching(self, wanted: str) -> list[Span]:
        """The calls that match, with all above and below them. A whole name beats a part of one."""
        wanted = wanted.casefold()
        names = {
            span: [visible(name).casefold() for name in (span.call.stream_id or "", span.call.name)]
            for span in self.spans.values()
        }
        found = [span for span, own in names.items() if wanted in own] or [
            span for span, own in names.items() if any(wanted in name for name in own)
        ]
        kept = self.with_ancestors(self.with_descendants(found))
        return [span for span in names if span in kept]


def _conversations(spans: Sequence[Span], now: float) -> list[tuple[str | None, _Tree]]:
    whole = _Tree(spans)
    roots: defaultdict[str | None, list[Span]] = defaultdict(list)
    for root in whole.roots:
        roots[root.call.stream_id].append(root)
    trees = {name: _Tree(whole.with_descendants(own)) for name, own in roots.items()}

    def rank(name: str | None) -> tuple[float, bool, str]:
        tree = trees[name]
        quiet = max((span.call.quiet for span in tree.stuck), default=0)
        # Padded numbers put chat-9 before chat-10.
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(12), name or "")
        return -quiet, all(now - span.end > _IDLE_AFTER for span in tree.roots), padded

    return [(name, trees[name]) for name in sorted(trees, key=rank)]


def _lanes(spans: Iterable[Span]) -> list[list[Span]]:
    """Share out spans among as few lanes as will keep them from overlapping."""
    lanes: list[list[Span]] = []
    free_at: list[tuple[float, int]] = []
    for span in sorted(spans, key=lambda span: span.start):
        if free_at and free_at[0][0] <= span.start:
            index = heappop(free_at)[1]
        else:
            index = len(lanes)
            lanes.append([])
        lanes[index].append(span)
        heappush(free_at, (span.end if span.ended else float("inf"), index))
    return lanes


def _sibling_rows(siblings: Iterable[Span], tree: _Tree) -> Iterator[list[Span] | str]:
    """The lanes of each tool, and a note for those that are left out."""
    by_name: defaultdict[str, list[Span]] = defaultdict(list)
    for span in siblings:
        by_name[span.call.name].append(span)
    for name, alike in sorted(by_name.items()):
        lanes = sorted(_lanes(alike), key=lambda lane: lane[-1] not in tree.held_up)
        yield from lanes[:MAX_ALIKE]
        if left_out := sum(map(len, lanes[MAX_ALIKE:])):
            yield f"And {count(left_out, 'more call')} to {name}."


@dataclass(frozen=True)
class _Painter:
    now: float
    window: float
    link: Callable[[str], str]

    def axis(self) -> str:
        ticks = []
        for n in range(_TICKS + 1):
            ago = duration(self.window * (1 - n / _TICKS)).replace(".0 ", " ")
            anchor = {0: "start", _TICKS: "end"}.get(n, "middle")
            ticks.append(
                f'<text x="{n / _TICKS:.1%}" y="15" text-anchor="{anchor}">'
                f"{'now' if n == _TICKS else f'-{ago}'}</text>"
            )
        return (
            f'<div class="row axis"><span>call</span><svg>{"".join(ticks)}</svg>'
            '<span class="age">age</span><span>where it is</span></div>'
        )

    def section(self, stream_id: str | None, tree: _Tree, rows: list[str]) -> str:
        name = "No conversation" if stream_id is None else self.link(stream_id)
        verdict = ""
        if tree.stuck:
            call = max(tree.stuck, key=lambda span: span.call.quiet).call
            why = "not read from" if call.state == "blocked" else "stuck in"
            verdict = f"<small>{why} {text(call.name)} for {duration(call.quiet)}</small>"
        return (
            f'<section class="conversation{" stuck" if verdict else ""}">'
            f"<h3>{name}{verdict}</h3>{''.join(rows)}</section>"
        )

    def rows(self, tree: _Tree) -> Iterator[str]:
        stack = [(0, _sibling_rows(tree.roots, tree))]
        while stack:
            depth, siblings = stack[-1]
            if (lane := next(siblings, None)) is None:
                stack.pop()
            elif isinstance(lane, str):
                yield f'<p class="note">{_guide(depth)}{text(lane)}</p>'
            else:
                yield self._row(lane, depth)
                below = [child for span in lane for child in tree.children.get(span.key, ())]
                stack.append((depth + 1, _sibling_rows(below, tree)))

    def _row(self, lane: list[Span], depth: int) -> str:
        last = lane[-1]
        call, look = last.call, " ended" if last.ended else " stuck" if last.stuck else ""
        age, doing = ("", "") if last.ended else (duration(call.age), _doing(call))
        return (
            f'<div class="row{look}"><span class="call" title="{text(call.node)}">{_guide(depth)}'
            f"{self.link(call.name)}</span><svg>{_GRID}{''.join(map(self._bar, lane))}</svg>"
            f'<span class="age">{age}</span><span class="doing">{doing}</span></div>'
        )

    def _bar(self, span: Span) -> str:
        call = span.call
        if span.ended:
            return self._rect(span.start, span.end, "ended", f"ended after {duration(call.age)}+")
        tip = f"{call.state}, last frame {duration(call.quiet)} ago, id {call.call_id}"
        bar = self._rect(span.start, span.end, call.state, tip)
        if span.stuck:
            bar += self._rect(span.end - call.quiet, span.end, "stuck", tip)
        return bar

    def _rect(self, start: float, end: float, look: str, tip: str) -> str:
        left, right = (max(0, 1 - (self.now - time) / self.window) for time in (start, end))
        width = max(right - left, 0.006)  # A call that has just arrived should show too.
        return (
            f'<rect class="bar {text(look)}" x="{right - width:.2%}" width="{width:.2%}" '
            f'y="5" height="12" rx="2"><title>{text(tip)}</title></rect>'
        )


def _guide(depth: int) -> str:
    indent = "  " * (min(depth, _MAX_INDENT) - 1)
    return f'<span class="guide">{indent}└ </span>' if depth else ""


def _doing(call: CallInfo) -> str:
    if call.state == "running" and call.waiting_at:
        return place(call.waiting_at, 19)
    return text(_DOING.get(call.state, call.state))
