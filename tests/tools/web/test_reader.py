import gzip
import io
import itertools
import random
import sys
import tracemalloc
import zlib

import pytest

from frameweave.frames import UsageError
from frameweave.tools.web import PageError, PageReader
from frameweave.tools.web.pages.extraction import MAX_ELEMENTS

from .servers import HANG_UP, PageServer, Reply, article, redirect

PROSE = "The flaw was fixed in version 2.17.1, which every user should install without delay."
JAPANESE = "この脆弱性は修正されました。①すべての利用者は更新してください。"
WESTERN = "The café charges €5 for “crème brûlée”, which is naïve."


async def read(site, reply, **options):
    async with site.reader(**options) as reader:
        return await reader.read(site.serve("/page", reply))


async def refusal(site, reply, **options):
    with pytest.raises(PageError) as caught:
        await read(site, reply, **options)
    return caught.value


def pdf(text):
    drawing = f"BT /F1 9 Tf 20 700 Td ({text}) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R"
        "/Resources<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
        f"<</Length {len(drawing)}>>\nstream\n{drawing}\nendstream",
    ]
    body = "".join(f"{n} 0 obj\n{content}\nendobj\n" for n, content in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()


async def test_the_main_text_comes_without_the_clutter(site):
    paragraphs = [f"{PROSE} Note {n}." for n in range(5)]
    page = await read(site, Reply(article("Advisory & fix", *paragraphs)))
    assert (page.title, page.text) == ("Advisory & fix", "\n".join(paragraphs))
    assert (page.url, page.content_type, page.truncated) == (f"{site.url}/page", "text/html", False)


async def test_a_short_page_has_no_clutter_either(site):
    assert (await read(site, Reply(article("Note", PROSE)))).text == PROSE


@pytest.mark.parametrize("place", ["header", "meta", "http-equiv"])
@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("Shift_JIS", "cp932", JAPANESE),
        ("ISO-2022-JP", "iso2022_jp", JAPANESE.replace("①", "")),
        ("windows-1252", "cp1252", WESTERN),
        ("ISO-8859-1", "cp1252", WESTERN),
        ("koi8-r", "koi8_r", "Ошибка исправлена."),
        ("ISO-8859-1", "utf-8", WESTERN),
        ("utf-8", "cp1252", WESTERN),
        ("utf-8", "utf-16", JAPANESE),
        ("punycode", "utf-8", PROSE),
    ],
)
async def test_charsets(site, place, label, codec, text):
    head = {
        "meta": f'<meta charset="{label}">',
        "http-equiv": f'<meta http-equiv="Content-Type" content="text/html; charset={label}">',
    }.get(place, "")
    content_type = f"text/html; charset={label}" if place == "header" else "text/html"
    page = await read(site, Reply(article(text, text, head=head).encode(codec), 200, content_type))
    assert page.title == page.text == text


async def test_the_header_outranks_the_meta_tag(site):
    body = article("T", JAPANESE, head='<meta charset="windows-1252">').encode("cp932")
    assert (await read(site, Reply(body, 200, "text/html; charset=shift_jis"))).text == JAPANESE


@pytest.mark.parametrize("content_type", ["text/plain", "application/ld+json", None])
async def test_plain_text_is_kept_as_it_is(site, content_type):
    assert (await read(site, Reply("a <b>\r\nc", 200, content_type))).text == "a <b>\nc"


@pytest.mark.parametrize("content_type", ["application/pdf", "application/octet-stream"])
async def test_pdf(site, content_type):
    pytest.importorskip("pypdfium2", reason="needs the pdf extra")
    page = await read(site, Reply(pdf(PROSE), 200, content_type))
    assert (page.text, page.content_type) == (PROSE, "application/pdf")
    assert (await refusal(site, Reply(pdf(PROSE)[:50], 200, content_type))).code == "unreadable"


async def test_a_pdf_without_the_extra_names_it(site, monkeypatch):
    from frameweave.stores.ingest import readers

    monkeypatch.delattr(readers, "pdf", raising=False)
    monkeypatch.delitem(sys.modules, f"{readers.__name__}.pdf", raising=False)
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    assert "'pdf' extra" in (await refusal(site, Reply(pdf(PROSE)))).message


async def test_a_pdf_past_the_limit_is_refused(site):
    body = pdf(PROSE)
    assert (await refusal(site, Reply(body), max_bytes=len(body) - 1)).code == "too_large"


async def test_other_types_are_refused_before_their_body_is_read(site):
    error = await refusal(site, Reply(site.trickle(), 200, "video/mp4"))
    assert (error.code, error.retryable) == ("unsupported_type", False)


@pytest.mark.parametrize(
    "content_type", ["text/html", "text/plain; charset=latin-1", "application/octet-stream", None]
)
async def test_binary_data_is_refused_whatever_its_label(site, content_type):
    error = await refusal(site, Reply(random.Random(1).randbytes(5000), 200, content_type))
    assert error.code in ("unreadable", "unsupported_type")


@pytest.mark.parametrize(("size", "truncated"), [(1000, False), (1001, True)])
async def test_the_size_limit(site, size, truncated):
    page = await read(site, Reply("a" * size, 200, "text/plain"), max_bytes=1000)
    assert (len(page.text), page.truncated) == (1000, truncated)


async def test_an_endless_body_is_cut(site):
    page = await read(site, Reply(itertools.repeat(f"<p>{PROSE}</p>".encode())), max_bytes=20_000)
    assert page.truncated
    assert PROSE in page.text


async def test_the_limit_counts_bytes_after_decompression(site):
    packed = io.BytesIO()
    with gzip.open(packed, "wb") as file:
        for _ in range(40):
            file.write(b"a" * 2**20)
    reply = Reply(packed.getvalue(), 200, "text/plain", {"Content-Encoding": "gzip"})
    await read(site, Reply("so that imports are not counted", 200, "text/plain"))
    tracemalloc.start()
    try:
        page = await read(site, reply, max_bytes=1000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (len(page.text), page.truncated) == (1000, True)
    assert peak < 10 * 2**20


@pytest.mark.parametrize(
    ("body", "encoding"),
    [(b"plain", "gzip"), (gzip.compress(zlib.compress(b"a"), mtime=0), "deflate, gzip")],
)
async def test_broken_or_layered_compression(site, body, encoding):
    reply = Reply(body, headers={"Content-Encoding": encoding})
    assert (await refusal(site, reply)).code == "unreadable"


async def test_a_page_of_very_many_elements_keeps_all_its_text(site):
    page = await read(site, Reply(article("Long", *map(str, range(MAX_ELEMENTS)))))
    assert page.text.split("\n") == list(map(str, range(MAX_ELEMENTS)))


async def test_text_after_unclosed_tags_is_not_silently_lost(site):
    lines = [f"<font>line {n}<br>" for n in range(2100)]
    assert (await read(site, Reply("".join(lines[:600])))).text.endswith("line 599")
    assert "nested too deeply" in (await refusal(site, Reply("".join(lines)))).message


async def test_a_trickling_body_times_out(site):
    error = await refusal(site, Reply(site.trickle()), timeout=0.1)
    assert (error.code, error.retryable) == ("timeout", True)


async def test_redirects_are_followed_up_to_the_limit(site):
    site.serve("/a/one", redirect("two#part", 301))
    url = site.add("/a/two", "Moved", PROSE)
    assert (await read(site, redirect("/a/one"), max_redirects=2)).url == url
    error = await refusal(site, redirect("/a/one"), max_redirects=1)
    assert error.code == "too_many_redirects"


@pytest.mark.parametrize(
    ("reply", "code", "retryable"),
    [
        (Reply("gone", 404), "not_found", False),
        (Reply("no", 403), "http_error", False),
        (Reply("later", 503), "http_error", True),
        (Reply("", 302), "http_error", False),
        (Reply(""), "unreadable", False),
        (Reply("<html><script>app()</script></html>"), "unreadable", False),
        (redirect("http://[broken"), "bad_url", False),
        (HANG_UP, "unavailable", True),
    ],
)
async def test_failures_say_what_happened(site, reply, code, retryable):
    error = await refusal(site, reply)
    assert (error.code, error.retryable) == (code, retryable)


async def test_a_closed_reader_reads_nothing(site):
    async with site.reader() as reader:
        pass
    with pytest.raises(UsageError, match="closed"):
        await reader.read(site.url)


@pytest.mark.parametrize(("tag", "marks"), [("section", ""), ("div", ' class="section"')])
async def test_a_manual_keeps_sections_whatever_they_are_called(site, tag, marks):
    def section(level, title, inner=""):
        name = title.lower().replace(" ", "-")
        heading = f'<h{level}>{title}<a href="#{name}">¶</a></h{level}>'
        return f'<{tag}{marks} id="{name}">{heading}<p>{title}: {PROSE * 3}</p>{inner}</{tag}>'

    titles = ["Installing", "Upgrading", "Unrelated errors", "Cookie jars", "Shared memory"]
    manual = section(1, "Manual", "".join(section(2, title) for title in titles))
    clutter = '<section id="related"><h2>More</h2><p>Ten tricks that you must see</p></section>'
    page = await read(site, Reply(f"<html><body><main>{manual}{clutter}</main></body></html>"))
    assert [title for title in titles if f"{title}: " not in page.text] == []
    assert "¶" not in page.text
    assert "tricks" not in page.text


def refreshing(content, wrap="{}", text="Redirecting..."):
    head = wrap.format(f'<META content="{content}" HTTP-EQUIV="Refresh">')
    return Reply(article("Moved", text, head=head))


@pytest.mark.parametrize(
    "stub",
    [
        refreshing("0; url=/a/new"),
        refreshing("0;URL='a/new'"),
        refreshing(" 5.5 , a/new#top"),
        refreshing("0; url=new", '<base href="/a/">{}'),
        refreshing("0; url=/a/new", "<noscript>{}</noscript>", text=""),
        refreshing("90; url=/a/new", text=""),
        Reply("One moment", headers={"Refresh": "1; url=/a/new"}),
    ],
)
async def test_a_refresh_is_followed(site, stub):
    url = site.add("/a/new", "New", PROSE)
    page = await read(site, stub)
    assert (page.url, page.text) == (url, PROSE)


@pytest.mark.parametrize(
    ("content", "wrap"),
    [
        ("5", "{}"),
        ("5; url=/page#top", "{}"),
        ("1800; url=/signed-out", "{}"),
        ("0; url=/enable-javascript", "<noscript>{}</noscript>"),
        ("0; url=/old", "<!-- {} -->"),
    ],
)
async def test_a_page_that_only_reloads_or_expires_is_read(site, content, wrap):
    assert (await read(site, refreshing(content, wrap, PROSE))).text == PROSE
    assert len(site.requests) == 1


async def test_a_refresh_keeps_to_the_rules_of_redirects(site):
    site.serve("/back", refreshing("0; url=/page"))
    assert (await refusal(site, refreshing("0; url=/back"))).code == "too_many_redirects"
    assert (await refusal(site, refreshing("0; url=http://[broken"))).code == "bad_url"
    with PageServer() as other:
        assert (await refusal(site, refreshing(f"0; url={other.url}"))).code == "blocked"
    assert other.requests == []


@pytest.mark.parametrize("cookie", ["seen=1", "seen=caf\xe9", "seen=caf\xc3\xa9"])
async def test_cookies_last_for_one_read(site, cookie):
    def gate(request):
        if request.headers["Cookie"] == cookie:
            return Reply(article("In", PROSE))
        return Reply(status=302, headers={"Location": "/", "Set-Cookie": cookie})

    async with site.reader() as reader:
        for _ in range(2):
            assert (await reader.read(site.serve("/", gate))).text == PROSE
    assert [bool(request.headers["Cookie"]) for request in site.requests] == [False, True] * 2


@pytest.mark.parametrize(
    ("attributes", "host", "sent"),
    [
        ("", "site.test", True),
        ("", "other.test", False),
        ("", "docs.site.test", False),
        ("; Domain=site.test", "docs.site.test", True),
        ("; Domain=other.test", "other.test", False),
        ("; Secure", "site.test", False),
    ],
)
async def test_a_cookie_goes_by_name_and_not_by_address(site, attributes, host, sent):
    async def loopback(name):
        return ["127.0.0.1"]

    first, second = (f"http://{name}:{site.port}" for name in ("site.test", host))
    headers = {"Location": f"{second}/end", "Set-Cookie": f"a=1{attributes}"}
    site.serve("/", Reply(status=302, headers=headers))
    site.add("/end", "End", PROSE)
    async with PageReader(allow_origins=[first, second], public=False, resolver=loopback) as reader:
        await reader.read(first)
    assert site.requests[-1].headers["Cookie"] == ("a=1" if sent else None)


async def test_a_charset_tag_in_a_comment_is_not_the_page_s_own(site):
    head = '<!-- <meta charset="windows-1251"> --><meta charset="windows-1252">'
    body = article("T", WESTERN, head=head).encode("cp1252")
    assert (await read(site, Reply(body))).text == WESTERN
