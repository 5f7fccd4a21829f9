"""What Hugo, Jekyll, MkDocs, Docusaurus (MDX), MyST and Obsidian add to Markdown.

A file does not say which of them it was written for, and their markup does not clash, so all of it
is recognised in every file. None is recognised in code.
"""

import re
from collections.abc import Iterator, Sequence

MARKUP_LINES = 40
"""The most lines that one tag or import statement spans. A longer one is read as text."""

# Most lines start with none of these, and are passed over at once.
_OPENERS = frozenset("`~{<!?=:%$#^[-*+>(ie0123456789")
_FENCE = re.compile(r"(?:[-*+] +|\d+[.)] +|> ?)*+(`{3,}+(?!.*`)|~{3,})(.*)")
# MyST and Docusaurus put prose in fences.
_PROSE_FENCE = re.compile(
    r"\{(?:admonition|attention|caution|hint|important|note|seealso|tab|tip|warning)\}|mdx-code-"
)
_CODE_SPAN = r"(?<!`)(?P<ticks>`++)(?:[^\n]{1,1000}?)(?<!`)(?P=ticks)(?!`)"
_TEMPLATE_TAG = r"\{\{[<%](?!/\*)(?s:.{0,2000}?)[>%]\}\}|\{%(?s:.{0,2000}?)%\}"
_COMPONENT = r"""</?[A-Z][\w.]*+(?:\s(?:"[^"]*"|\{(?:[^{}]|\{[^{}]*\})*+\}|[^<>"{])*+)?/?>"""
_ATTRIBUTES = r"\\?\{(?::| *(?:/\* *)?[#.][^\W\d]| *#\d| *(?:id=|class=|style=|data-\w))[^{}\n]*\}"
_BARE_TAGS = re.compile(
    rf"(?:[ \t]*(?>{_TEMPLATE_TAG}|\{{\{{[ #-]*[a-z][^{{}}\n]*\}}\}}|{_COMPONENT}))++[ \t]*$",
    re.MULTILINE,
)
_BARE_LINE = re.compile(
    rf"{_ATTRIBUTES}|\[\[?_?(?:TOC|toc)_?\]\]?|-+8<-+.*|\^[A-Za-z0-9-]+|\([\w.: -]+\)="
)
_SHOWN_ATTRIBUTE = re.compile(
    r"""[\s{](?:alt|title|subtitle|label|caption|description|summary|text|heading|header|question"""
    r"""|answer|content|message|quote|tip|note) ?[=:] ?\{?["'`][^"'`\w]*\w"""
)
# A quoted phrase, or the lone quoted name of a tab or a folded block.
_SHOWN_ARGUMENT = re.compile(
    r"""[\s=](?<!class=)(?<!className=)(?<!style=)"[^"\n]*\w [^"\n]*"(?=[\s/>%])"""
    r"""|^\W*(?:tab|details|expand|collapse|spoiler) +(?:name=)?\""""
)
_SHORTCODE = re.compile(r"\{\{[<%] *([\w-]+)|\{%-? *(\w+)")
_CODE_SHORTCODE = re.compile(r"highlight|mermaid|math|katex|terminal|code(?:-?(?:block|toggle))?")
_MODULE_LINE = re.compile(
    r"""import\s(?:[\w\s{},*$]+?\sfrom\s+)?["'][^"'\n]+["'];?[ \t]*$"""
    r"|export (?:(?:const|let) [\w$]+ ?=|(?:default )?function\b[\w $]*\(|default \w+;?$)"
    r".*(?:\n.+)*",
    re.MULTILINE,
)
_CONTAINER = re.compile(r"""(?:!!!|\?\?\?\+?) +[\w"]|===[!+]* +["']""")
_UNDERLINE = re.compile(r" {0,3}(?:=+|-+) *")
_NOT_TITLE = re.compile(
    rf"{_CODE_SPAN}|(?:{_TEMPLATE_TAG})|{_ATTRIBUTES}(?=[ #]*$)"
    r"|:(?:material|octicons|fontawesome|simple)-[\w-]+:(?:\{[^{}]*\})?"
    r"|\[\[(?:[^\[\]|]*\|)?(?P<shown>[^\[\]]*)\]\]"
)
_INLINE_COMMENT = re.compile(rf"{_CODE_SPAN}|(?<!\S)%%.*?%%(?!\w)|\{{/\*.*?\*/\}}")
_LINK = re.compile(
    r"""\{doc\}`(?:[^`<]*<)?(?P<doc>[^`<>]+)>?`|\{ref\}`(?:[^`<]*<)?(?P<label>[^`<>]+)>?`"""
    rf"|{_CODE_SPAN}"
    r"|\[\[(?P<wiki>[^\[\]|\\\n]+)[^\[\]\n]*+\]\]"
    r"""|\{\{[<%] *(?:rel)?ref +(?:path=)?["'`]?(?P<hugo>[^"'`\s>%]+)"""
    r"""|\{%-? *(?:link|post_url|include_relative) +(?P<jekyll>[^\s%{]+)"""
    r"""|(?:\{\{[<%] *include|\{%-? *include-markdown|-8<-+) +["'](?P<included>[^"'\n]+)"""
    r"""|\{\{-? *["'](?P<filtered>[^"'\n]+)["'] *\| *(?:relative_url|absolute_url|prepend)"""
    r"""|\{\{ *site\.(?:baseurl|url) *\}\}(?P<based>/[^\s)"'>{]*)"""
    r"""|(?:<[A-Z]|\{\{[<%])[^<>]{0,500}?\s(?:to|href|link|url)=["'](?P<attribute>[^"'\n]+)"""
)
_LINK_PREFIXES = dict.fromkeys(("wiki", "hugo", "jekyll", "included"), "page:") | {"label": "ref:"}


class SiteMarkup:
    """Sorts the lines of a file from `start` on. Each result keeps the file's line numbering.

    Attributes:
        commonmark: The lines rewritten so that a CommonMark parser finds the intended structure.
        edits: The lines whose markup is not text, without that markup.
        prose: The lines outside code that may hold a link for `site_links`.
        has_components: Whether a component or a shortcode stands on a line of its own.
    """

    def __init__(self, lines: Sequence[str], start: int) -> None:
        self.commonmark = [""] * start + list(lines[start:])
        self.edits: dict[int, str] = {}
        self.prose: list[str] = []
        self.has_components = False
        self._lines = lines
        self._unclosed: set[str] = set()
        self._raw_until = 0
        # Whether an indented line belongs to the markup above it. Otherwise it may be code.
        self._nested = False
        self._scan(start)

    def _scan(self, start: int) -> None:
        for index, line in enumerate(self._lines):
            if index < start or not (text := line.strip()):
                continue
            indented = line.startswith(("    ", "\t"))
            self._nested &= indented
            if text[0] in _OPENERS and (stop := self._take(index, text, indented)):
                start = stop
            elif "{" in text or "[[" in text or "%%" in text or "<" in text or " :" in text:
                self._prose_line(index, text, indented)

    def _take(self, index: int, text: str, indented: bool) -> int | None:
        """Deal with the markup that starts on this line, and return the line after it."""
        if fence := _FENCE.match(text):
            return self._fence(index, fence[1], fence[2], indented)
        if text[0] == "#" or (indented and not self._nested):
            return None
        if _CONTAINER.match(text):
            # The body of an admonition or a tab is indented, just as that of a list item is.
            self.commonmark[index] = self._lines[index].replace(text, f"-   {text[3:].strip()}")
            self._nested = True
            return index + 1
        if text[0] == ":" and len(text) > 2 and not text.strip(":"):
            self.commonmark[index] = ""
            return index + 1
        if text == "$$":
            return self._code(index, r"\$\$")
        if index < self._raw_until:
            return None
        if _BARE_LINE.fullmatch(text):
            self.prose.append(text)
            return self._drop(index, index + 1)
        return self._comment(index, text) or self._module(index, text) or self._tags(index, text)

    def _fence(self, index: int, fence: str, info: str, indented: bool) -> int:
        is_prose = not indented and _PROSE_FENCE.match(info)
        if is_prose and (end := self._find(index + 1, f" *{fence} *$", whole=True)):
            self.commonmark[end] = ""
            self.commonmark[index] = info
            if info.startswith("mdx"):
                self._drop(index, index + 1)
                self._drop(end, end + 1)
            return index + 1
        if not self.commonmark[index]:
            return index + 1  # It closes one of the fences above.
        closer = rf"[\s>]*{fence}+\s*(?:\{{%-? *endraw *-?%\}}\s*)?$"
        # As in CommonMark, code that is never closed runs to the end.
        return (self._find(index + 1, closer, whole=True) or len(self._lines)) + 1

    def _comment(self, index: int, text: str) -> int | None:
        """A comment of Obsidian, MDX or Liquid that takes whole lines. HTML's are passed over."""
        if text.startswith("<!--"):
            return (self._find(index, "-->") or index) + 1
        if text.startswith("%%") and text.count("%%") == 1 and not text[2:3].isalnum():
            end = self._find(index + 1, "%%")
            return self._drop(index, end + 1) if end and self._ends(end, "%%") else None
        if text.startswith("{/*"):
            closer, mark = r"\*/\s*\}", "}"
        elif re.match(r"\{%-? *comment\b", text):
            closer, mark = r"endcomment *-?%\}", "%}"
        else:
            return None
        last = self._find(index, closer)
        return self._drop(index, last + 1) if last is not None and self._ends(last, mark) else None

    def _module(self, index: int, text: str) -> int | None:
        """An `import` or `export` of MDX, which starts a paragraph or follows another."""
        if text.startswith(("import ", "export ")) and not (index and self.commonmark[index - 1]):
            found = _MODULE_LINE.match(self._ahead(index))
            return self._drop(index, index + found[0].count("\n") + 1) if found else None
        return None

    def _tags(self, index: int, text: str) -> int | None:
        """Shortcodes, Liquid tags or components with nothing else on their lines."""
        if text[0] not in "{<" or not (found := _BARE_TAGS.match(self._ahead(index))):
            return None
        tags, stop = found[0], index + found[0].count("\n") + 1
        self.prose.append(tags)
        self._nested = self.has_components = True
        if has_shown_attribute(tags) or _SHOWN_ARGUMENT.search(tags):
            # As a paragraph, it cannot swallow what follows, as an HTML block would.
            self.commonmark[index:stop] = [_margin(self._lines[index]) + "tag"] * (stop - index)
        elif text[0] == "<":
            self.commonmark[index:stop] = [""] * (stop - index)
        else:
            self._drop(index, stop)
        return self._shortcode_body(stop - 1, tags) or stop

    def _shortcode_body(self, index: int, tags: str) -> int | None:
        """Mark the lines up to the closing tag if they are code, or if Liquid is off in them."""
        names = [hugo or liquid for hugo, liquid in _SHORTCODE.findall(tags)]
        if names[-1:] == ["raw"]:
            self._raw_until = self._find(index + 1, r"\{%-? *endraw") or 0
        for name in names:
            is_code = _CODE_SHORTCODE.fullmatch(name) or re.search(r"\s(?:code)?lang=", tags)
            if is_code and not re.search(rf"/ *[>%]\}}\}}|(?:/ *|end){name}\b", tags):
                return self._code(index, rf"\{{[{{%][<%-]? *(?:/ *|end){name} *-?[>%]\}}")
        return None

    def _code(self, index: int, closer: str) -> int | None:
        """Make one block of the code from this line to the next that has `closer`."""
        end = self._find(index + 1, closer)
        if end is None:
            return None
        margin = _margin(self._lines[index])
        self.commonmark[index : end + 1] = [f"{margin}code"] * (end + 1 - index)
        if _BARE_TAGS.fullmatch(self._lines[end]):
            self.edits[end] = ""
        return end + 1

    def _prose_line(self, index: int, text: str, indented: bool) -> None:
        line = self._lines[index]
        if not indented and ("%%" in text or "{/*" in text):
            line = _INLINE_COMMENT.sub(lambda match: match[0] if match["ticks"] else "", line)
        self.prose.append(line)
        below = self._lines[index + 1] if index + 1 < len(self._lines) else ""
        if not indented and (re.match(r"#{1,6}\s", text) or _UNDERLINE.fullmatch(below)):
            line = _title_line(line)
        if line != self._lines[index]:
            self.commonmark[index] = self.edits[index] = line.rstrip()

    def _drop(self, start: int, stop: int) -> int:
        for index in range(start, stop):
            self.commonmark[index] = self.edits[index] = ""
        return stop

    def _ahead(self, index: int) -> str:
        return "\n".join(self._lines[index : index + MARKUP_LINES])

    def _ends(self, index: int, mark: str) -> bool:
        return self._lines[index].rstrip().endswith(mark)

    def _find(self, start: int, closer: str, *, whole: bool = False) -> int | None:
        """The next line with `closer`. One that is absent is looked for only once."""
        if closer not in self._unclosed:
            pattern = re.compile(closer)
            test = pattern.match if whole else pattern.search
            for index in range(start, len(self._lines)):
                if test(self._lines[index]):
                    return index
            self._unclosed.add(closer)
        return None


def site_links(prose: str) -> Iterator[str]:
    """The targets of wiki links and of links made by templates, as `Links` takes them."""
    for match in _LINK.finditer(prose):
        if (kind := match.lastgroup) and kind != "ticks":
            target = match[kind].strip()
            yield _LINK_PREFIXES.get(kind, "") + (target.lower() if kind == "label" else target)


def has_shown_attribute(tags: str) -> bool:
    """Whether `tags` hold words that a reader of the page sees, such as `alt` or `title`."""
    return _SHOWN_ATTRIBUTE.search(tags) is not None


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _title_line(line: str) -> str:
    """A heading without its attributes, icons and shortcodes, unless those are all it has."""
    title = _NOT_TITLE.sub(lambda match: match[0] if match["ticks"] else match["shown"] or "", line)
    return title if title.strip("# ") else line
