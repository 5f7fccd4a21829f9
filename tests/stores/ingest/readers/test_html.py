import pytest

from frameweave.stores.ingest.readers.dom import DEPTH_LIMIT
from frameweave.stores.ingest.readers.html import SPAN_LIMIT

SPHINX = """\
<!DOCTYPE html><html><head><title>Boxes &#8212; Kit 1.0</title>
<script>var chrome = "<h1>";</script></head><body>
<div class="related" role="navigation"><h3>Navigation</h3><a href="b.html">next</a></div>
<div class="body" role="main"><section>
<h1>Boxes<a class="headerlink" href="#boxes">&para;</a></h1>
<p>A <em>box</em> holds
things &amp; more.</p>
<div class="toctree-wrapper"><ul><li><a href="b.html">chrome</a></li></ul></div>
<dl class="py class">
<dt class="sig sig-object">class <span>Box</span>(<em>width</em>)</dt>
<dd><p>Square.</p></dd></dl>
<p>After the class.</p>
<h2>Use</h2>
<pre><span class="linenos">1</span>if x:

    # go
</pre>
<table><tr><th>a</th>
<td><p>b</p></td></tr></table>
</section></div>
<div class="sphinxsidebar"><h3>chrome</h3></div><div class="footer">chrome</div>
"""

MDBOOK = """\
<body><nav id="sidebar"><ol><li><a href="b.html">chrome</a></ol></nav>
<div id="menu-bar"><h1 class="menu-title">The Book</h1></div>
<main>
<h2 id="a"><a class="header" href="#a">Moves</a></h2>
<pre><code><span class="boring">fn chrome() {
</span>let a = b;</code></pre>
<ul><li>One, see <a href="c.html#x">there</a>
<li><p>Two</ul>
</main><a class="nav-chapters" href="b.html">chrome</a>
"""


async def test_a_sphinx_page_is_read_without_its_navigation(folder):
    assert await folder.passages("a.html", SPHINX) == [
        (("Boxes",), 6, 7, "A box holds\nthings & more."),
        (("Boxes", "class Box()"), 10, 11, "class Box(width)\n\nSquare."),
        (("Boxes",), 12, 12, "After the class."),
        (("Boxes", "Use"), 14, 19, "if x:\n\n    # go\n\na | b"),
    ]
    assert (await folder.hits())[0].title == "Boxes"


async def test_an_mdbook_page_is_read_without_its_navigation(folder):
    assert await folder.passages("a.html", MDBOOK) == [
        (("Moves",), 6, 8, "let a = b;\n\n- One, see there\n\n- Two")
    ]
    await folder.index({"b.html": "b", "c.html": "c"})
    assert (await folder.ids('cites("b.html")'), await folder.ids('cites("c.html")')) == (
        [],
        ["a.html"],
    )


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<div id=sidebar>x</div><p>kept<footer>x</footer>", "kept"),
        ("<article><p>kept</p><aside>too</aside></article>", "kept\n\ntoo"),
        ("<main></main><p>kept", "kept"),
        ("<head><title></title><p>kept", "kept"),
        ("<p hidden>x<p style='display: none'>x<p>kept", "kept"),
        ("<![if !x]><![odd]>kept<!-- x -->", "kept"),
        ("one<br>two</b></div>&nbsp;three", "one\ntwo three"),
        ("<pre>one&#10;two</pre>", "one\ntwo"),
        ("<div>" * (DEPTH_LIMIT * 20) + "kept<script>x</script>", "kept"),
        ("kept" + "<a " * 100_000, "kept"),
        ("kept &amp", "kept &"),
    ],
    ids=range(11),
)
async def test_loose_markup_keeps_what_a_reader_would_see(folder, page, text):
    assert await folder.passages("a.html", page) == [((), 1, 1, text)]


async def test_headings_inside_a_layout_table_count(folder):
    page = "<table><tr><td><H1>Old</H2>\n<p>site</td></tr></table>"
    assert await folder.passages("a.htm", page) == [(("Old",), 2, 2, "site")]


@pytest.mark.parametrize(
    ("page", "dated"),
    [
        ('<meta property="article:published_time" content="1975-03-04T10:00+01:00">x', True),
        ('<article><header><time datetime="1975-03-04">then</time></header>', True),
        ('<p>It happened on <time datetime="1975-03-04">that day</time>', False),
    ],
)
async def test_only_the_date_of_the_page_itself_is_a_fact(folder, page, dated):
    await folder.index({"a.html": page})
    assert bool(await folder.hits('temporal(start="1975-03-04", end="1975-03-05")')) == dated


async def test_a_declared_encoding_is_used(folder):
    page = '<meta charset="Shift_JIS"><p>日本'.encode("shift_jis")
    assert await folder.passages("a.html", page) == [((), 1, 1, "日本")]


@pytest.mark.parametrize(
    "page",
    [
        "<h3><button>Gifts</button></h3><div class=collapse>Yes</div>",
        "<button aria-controls=a>Gifts</button><hr><div id=a hidden>Yes</div>",
        "<h3><button aria-expanded=false>Gifts</button></h3><p style='display:none'>Yes",
        "<div class=faq><button>Gifts<i aria-hidden=true>x</i></button><p aria-hidden=true>Yes",
        "<a data-bs-toggle=collapse data-bs-target=#a>Gifts</a><hr><p id=a hidden>Yes",
        "<details><summary>Gifts</summary>Yes</details>",
        "<p>Gifts<div hidden=until-found>Yes</div>",
        "<button role=tab>Gifts</button><button role=tab>Yes</button>",
        "<p>Gifts<button>x</button><button aria-haspopup aria-expanded>x</button><p hidden>x<p>Yes",
        "<img src=a.png alt=Gifts><img src=b.png alt=''><img hidden alt=x>Yes",
        "<svg><title>x</title><text>Gifts</text><text>Yes</text></svg>",
    ],
)
async def test_what_a_click_unfolds_and_what_pictures_say_is_read(folder, page):
    [(path, _, _, text)] = await folder.passages("a.html", page)
    assert [*path, *text.split()] == ["Gifts", "Yes"]


async def test_alt_text_cites_its_own_line(folder):
    page = '<p><img\nsrc="a.png"\nalt="A relay">'
    assert await folder.passages("a.html", page) == [((), 3, 3, "A relay")]


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ("<tr><td><p>a</p><p>b</p>c<td><ul><li>d<li>e</ul><td><b>f</b>g", "a b c | d e | fg"),
        ("<tr><td rowspan=2>a<td>b<tr><td>c<tr><td>d<td>e", "a | b\na | c\nd | e"),
        ("<tr><td colspan=2>a<td>b<tr><td colspan=x>c<td>d<td>e", "a |  | b\nc | d | e"),
        (f"<tr><td colspan={SPAN_LIMIT + 1}>a<td>b", f"a{' | ' * SPAN_LIMIT}b"),
        ("<tr>" + f"<td colspan={SPAN_LIMIT}>a" * 3, f"a{' | ' * SPAN_LIMIT}a | a"),
    ],
    ids=range(5),
)
async def test_cells_stay_apart_and_in_their_columns(folder, rows, text):
    assert await folder.passages("a.html", f"<table>{rows}</table>") == [((), 1, 1, text)]
