import pytest

from frameweave.stores.ingest.readers.dom import DEPTH_LIMIT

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
