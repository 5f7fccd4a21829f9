import pytest

from frameweave.stores.ingest.readers import markdown
from frameweave.stores.ingest.readers.dialects import MARKUP_LINES
from frameweave.stores.ingest.structure.outline import Heading

from .test_markdown import passages


def titles(text):
    return [part.title for part in markdown.read(text.encode()).parts if isinstance(part, Heading)]


def cited(text):
    return [(passage.start_line, passage.end_line, passage.text) for passage in passages(text)]


@pytest.mark.parametrize(
    ("heading", "title"),
    [
        ('## Install { #install data-toc-label="Setup" }', "Install"),
        ("## Install {: .wide }", "Install"),
        ("## Install {.wide} ##", "Install"),
        ("## Install { data-search-exclude }", "Install"),
        ("## Install {/* #install */}", "Install"),
        ("## Install \\{#install}", "Install"),
        ("Install {#install}\n---", "Install"),
        ("## Install {{<badge new>}}", "Install"),
        ("## :material-download: Install", "Install"),
        ("## See [[Bees|the hive]] and [[Wasps]]", "See the hive and Wasps"),
        ("## GET /users/{id}", "GET /users/{id}"),
        ("## The `{% raw %}` tag and `{#id}`", "The {% raw %} tag and {#id}"),
    ],
)
def test_a_heading_is_what_its_reader_sees(heading, title):
    assert titles(f"{heading}\n\nText.") == [title]


NOT_TEXT = [
    "import Tabs from '@theme/Tabs';\nimport {\n  A,\n  B\n} from \"./ab\"\nimport './a.css'",
    "export const Box = () => (\n  <div>box</div>\n);",
    "```mdx-code-block\nimport A from 'a';\n```",
    "{/* a note\n\nto self */}",
    "{{< toc >}}",
    '{{% include "parts/a.md" %}}',
    '{{< youtube\n  id="abc"\n>}}',
    "{% include nav.html %}{{ content }}",
    "{% comment %}\n# Draft\n{% endcomment %}",
    "{: .note }",
    "[TOC]",
    '--8<-- "a.md"',
    "%%\n# Private\n%%",
    "%% private %%",
    "^block-1",
    "(a-label)=",
]


@pytest.mark.parametrize("markup", NOT_TEXT)
def test_markup_that_nobody_sees_is_not_text(markup):
    last = markup.count("\n") + 5
    assert cited(f"{markup}\n\n\n\nAfter.") == [(last, last, "After.")]
    [(start, end, text)] = cited(f"Before.\n\n{markup}\n\nAfter.")
    assert (start, end, text.split()) == (1, last, ["Before.", "After."])
    assert text.count("\n") == end - start


@pytest.mark.parametrize("markup", NOT_TEXT)
@pytest.mark.parametrize(
    "form", ["````\n{}\n````", "~~~~ js\n{}", "- a\n\n  ````\n  {}\n  ````", "    {}"]
)
def test_the_same_markup_in_code_is_kept(markup, form):
    margin = form[: form.index("{}")].rpartition("\n")[2]
    code = form.format(markup.replace("\n", f"\n{margin}"))
    assert [text for *_, text in cited(code)] == [code]


@pytest.mark.parametrize(
    "text",
    [
        "import duties from abroad are high",
        "export the file, then\nimport it",
        "%%time shows how long a cell takes\n\nand so does %%timeit",
        "Use `%% this %%` for 100%% of comments",
        '<Card title="Billing" />',
        '<Card\n  icon={<Bill />}\n  name="Billing portal"\n/>',
        '{{< figure src="a.png" caption="Wiring" >}}',
        '{% include note.html content="Careful" %}',
        '{{< alert "Back up first" >}}',
        '<img src="a.png" alt="Über">',
        "[^1]: Ibid.",
        "{{< open\n" + "x\n" * MARKUP_LINES + ">}}",
    ],
)
def test_words_that_a_reader_sees_are_kept(text):
    assert cited(text) == [(1, text.count("\n") + 1, text)]


def test_liquid_is_text_within_raw():
    assert cited("{% raw %}\n{% if a %}\n{% endraw %}") == [(2, 2, "{% if a %}")]


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("{{< highlight sh >}}", "{{< / highlight >}}"),
        ("{{<code-toggle file=hugo>}}", "{{</code-toggle>}}"),
        ('{{< tab name="Linux" codelang="sh" >}}', "{{< /tab >}}"),
        ("{% highlight sh linenos %}", "{% endhighlight %}"),
        ("{%- highlight sh -%}{% raw %}", "{% endraw %}{%- endhighlight -%}"),
        ('<Tabs>\n<TabItem value="a">\n```sh', "```\n</TabItem>\n</Tabs>"),
        ("$$", "$$"),
    ],
)
def test_a_comment_in_code_is_no_heading(opening, closing):
    text = f"# Setup\n{opening}\nls\n\n# fetch\nnpm ci\n=\n{closing}\n\n## Next\nGo."
    assert titles(text) == ["Setup", "Next"]
    assert "ls\n\n# fetch\nnpm ci" in passages(text)[0].text


def test_headings_within_components_count():
    assert titles("<Steps>\n## One\nGo.\n</Steps>\n{{% steps %}}\n## Two\n{{% /steps %}}") == [
        "One",
        "Two",
    ]


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("[[bee keeping]]", "notes/Bee keeping.md"),
        ("![[notes/Bee keeping#Water|bees]]", "notes/Bee keeping.md"),
        ("| a |\n|---|\n| [[Bee keeping\\|bees]] |", "notes/Bee keeping.md"),
        ('---\nup: "[[Bee keeping]]"\n---\nText.', "notes/Bee keeping.md"),
        ("[[Why?]]", "notes/Why?.md"),
        ("[[twin]]", "site/guide/twin.md"),
        ('[a]({{< ref "install.md#linux" >}})', "site/setup/install.md"),
        ('[a]({{% relref "/setup" %}})', "site/setup/_index.md"),
        ("[a](/setup/Install/)", "site/setup/install.md"),
        ("[a](/setup/)", "site/setup/_index.md"),
        ("[a](../twin/)", "site/guide/twin.md"),
        ("[a]({% link _docs/usage.md %})", "site/_docs/usage.md"),
        ("[a]({{ '/docs/usage/' | relative_url }})", "site/_docs/usage.md"),
        ("[a]({{ site.baseurl }}/docs/usage.html)", "site/_docs/usage.md"),
        ("[a]({% post_url 2024-01-31-hello %})", "site/_posts/2024-01-31-hello.md"),
        ("[a](/news/2024/01/31/hello.html)", "site/_posts/2024-01-31-hello.md"),
        ("[a](/about-us/)", "site/team.md"),
        ("[a](./intro)", "site/guide/01-intro.mdx"),
        ('<Link to="/docs/guide/intro">a</Link>', "site/guide/01-intro.mdx"),
        ("<Tabs>\n\n    See [a](twin.md).\n\n</Tabs>", "site/guide/twin.md"),
        ('!!! note\n\n    === "Tab"\n\n        See [a][b].\n\n[b]: twin.md', "site/guide/twin.md"),
        ("Text.[^1]\n\n[^1]: See [a](twin.md).", "site/guide/twin.md"),
        ("```{note}\nSee {doc}`a <twin>`.\n```", "site/guide/twin.md"),
        ("See {ref}`Our Team`.", "site/team.md"),
        ("`[[twin]]`\n\n```\n[[twin]]\n```\n\n    [a](twin.md)", None),
        ("[[keeping]], [a](/blog/install/) and [b](https://example.org/setup/)", None),
        ("Text. %% [[twin]] %%\n\n<!--\n[[twin]]\n-->", None),
    ],
)
async def test_links_are_cites(folder, link, target):
    others = [
        *("notes/Bee keeping.md", "notes/Why?.md", "notes/twin.md", "site/guide/twin.md"),
        *("site/setup/install.md", "site/setup/_index.md", "site/_docs/usage.md"),
        *("site/_posts/2024-01-31-hello.md", "site/guide/01-intro.mdx"),
    ]
    files = dict.fromkeys(others, "Text.")
    files["site/team.md"] = "---\npermalink: /about-us/\n---\n(our team)=\nText."
    await folder.index(files | {"site/guide/page.md": link})
    found = [name for name in files if await folder.ids(f'cites("{name}")')]
    assert found == ([target] if target else [])


async def test_a_wiki_link_finds_a_note_that_is_written_later(folder):
    await folder.index({"diary.md": "See [[Bees]]."})
    await folder.index({"notes/Bees.md": "Text."})
    assert await folder.ids('cites("notes/Bees.md")') == ["diary.md"]
