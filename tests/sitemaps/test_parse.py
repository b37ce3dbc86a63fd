import gzip
import io
import json
import tracemalloc
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from negative_cache_wsgi.errors import SitemapError
from negative_cache_wsgi.sitemaps.parse import parse
from negative_cache_wsgi.sitemaps.unpack import CHUNK_BYTES, MAX_BYTES

REAL = Path(__file__).parents[3] / "shared" / "data" / "sitemaps"
EXPECTED = json.loads((REAL / "expected.json").read_text("utf-8")) if REAL.is_dir() else {}

HAT, CAFE = "https://shop.example/hat?size=1&colour=red", "https://shop.example/café"
MB = 2**20


def urlset(*urls, extra=""):
    records = "".join(f"<url><loc>{escape(url)}</loc>{extra}</url>" for url in urls)
    return f'<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{records}</urlset>'


def declared(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n'


def read(content):
    batches = list(parse(io.BytesIO(content.encode() if isinstance(content, str) else content)))
    return (
        [page for batch in batches for page in batch.pages],
        [child for batch in batches for child in batch.children],
    )


def refusal(content):
    with pytest.raises(SitemapError) as caught:
        read(content)
    return str(caught.value)


def products(count):
    return [f"https://shop.example/p/{number:06}" for number in range(count)]


XML = urlset(HAT, CAFE)
TEXT = f"{HAT}\n{CAFE}\n"
RSS = f"<rss><channel><link>https://shop.example/</link><item><link>{CAFE}</link></item></channel></rss>"
ROBOTS = "User-agent: *\nDisallow: /cart\nSitemap: https://shop.example/a.xml\n"

SAME_TWO_PAGES = {
    "xml": XML,
    "space before the declaration": "\r\n" * 40_000 + declared("UTF-8") + XML,
    "byte order mark": ("\n" + declared("UTF-8") + XML).encode("utf-8-sig"),
    "utf-16": ("\n" + declared("UTF-16") + XML).encode("utf-16"),
    "utf-16 without a mark": XML.encode("utf-16-be"),
    "utf-8 that claims utf-16": declared("utf-16") + XML,
    "windows-1252": (declared("windows-1252") + XML).encode("cp1252"),
    "gzip": gzip.compress(XML.encode()),
    "gzip twice": gzip.compress(gzip.compress(XML.encode())),
    "gzip and a newline": gzip.compress(XML.encode()) + b"\n",
    "gzip and a comment": gzip.compress(XML.encode()) + b"\n<!-- cached -->\n" * 4000,
    "bare ampersand": XML.replace("&amp;", "&"),
    "html entity": XML.replace("é", "&eacute;&nbsp;"),
    "ampersand in CDATA": f"<urlset><url><![CDATA[{HAT}]]></url><url>{CAFE}</url></urlset>",
    "gzip in members": gzip.compress(XML[:90].encode()) + gzip.compress(XML[90:].encode()),
    "undeclared prefix": XML.replace("<", "<s:").replace("<s:/", "</s:"),
    "capitals": XML.replace("url", "URL").replace("loc", "Loc"),
    "no loc": XML.replace("<loc>", "\n").replace("</loc>", "\n"),
    "no url": XML.replace("<url>", "").replace("</url>", ""),
    "urlset in a urlset": f"<urlset>{XML}</urlset>",
    "comment in a loc": XML.replace("/hat", "/<!-- new -->hat"),
    "comment before the declaration": f"<!-- cached -->\n{declared('UTF-8')}{XML}",
    "long comment before the declaration": f"<!--{'<br>' * MB}-->\n{declared('UTF-8')}{XML}",
    "comment before windows-1252": f"<!---->{declared('windows-1252')}{XML}".encode("cp1252"),
    "declaration in a comment": f"<!-- {declared('UTF-8')} -->{XML}",
    "dashes in comments": "<!-- xn--a --->" + XML.replace("<url>", "<!----- b -----><url>"),
    "notice before the declaration": f"<br />\n<b>Notice</b>: a<br />\n{declared('UTF-8')}{XML}",
    "plain notice before the declaration": f"\nWarning: a in b.php\n{declared('UTF-8')}{XML}",
    "notice after the root": f"{XML}\n<br /><b>Notice</b>: a & b<br />",
    "plain notice after the root": f"{XML}Notice",
    "bytes after the root": XML.encode() + b"\0\xff",
    "unclosed comment after the root": f"{XML}<!-- made in",
    "page after the root": XML + "<!DOCTYPE html><html><link href=a>" + "<p>Oops" * 20_000,
    "text": TEXT,
    "text from Windows": TEXT.replace("\n", " \r\n\r\n").encode("utf-16"),
    "text with bare carriage returns": TEXT.replace("\n", "\r"),
    "text files joined": f"\ufeff{HAT}\n\ufeff{CAFE}",
    "text with a heading": f"Our pages\n# from https://shop.example/\n{TEXT}",
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_real_file_gives_its_urls(name):
    expected = EXPECTED[name]

    pages, children = read((REAL / name).read_bytes())

    assert set(pages) == {*expected["urls"], *expected.get("alternates", [])}
    assert children == expected.get("sitemaps", [])


@pytest.mark.parametrize("form", SAME_TWO_PAGES)
def test_the_way_a_file_was_saved_does_not_change_its_pages(form):
    assert read(SAME_TWO_PAGES[form]) == ([HAT, CAFE], [])


@pytest.mark.parametrize("content", ["<urlset/>", urlset(), "<sitemapindex>\n</sitemapindex>"])
def test_a_sitemap_may_list_nothing(content):
    assert read(content) == ([], [])


def test_alternates_are_pages_but_media_and_stray_sitemaps_are_not():
    content = """<urlset>
      <url>
        <loc> /hat </loc>
        <xhtml:link rel="alternate" hreflang="de" href="/hut"/>
        <image:image><image:loc>/hat.png</image:loc></image:image>
        <image:loc>/brim.png</image:loc>
        <image xmlns="http://www.google.com/schemas/sitemap-image/1.1"><loc>/top.png</loc></image>
      </url>
      <sitemap><loc>/more.xml</loc><xhtml:link rel="alternate" href="/mehr.xml"/></sitemap>
    </urlset>"""

    assert read(content) == (["/hat", "/hut"], [])


def test_a_feed_lists_its_items_links_and_permalinks():
    content = """<!DOCTYPE rss SYSTEM "rss-0.91.dtd">
    <rss><channel><link>https://a.example/</link>
      <item><link>https://a.example/1</link><guid>https://a.example/1</guid></item>
      <item><guid>https://a.example/2</guid></item>
      <item><guid>post-3</guid><atom:link rel="enclosure" href="https://a.example/3.mp3"/></item>
    </channel></rss>"""

    assert read(content) == (["https://a.example/1", "https://a.example/2"], [])


def test_the_malformed_files_of_real_sites_are_read(shared_data):
    cases = shared_data.parent / "cases" / "more"

    for name in json.loads((cases / "expected.json").read_bytes())["sitemaps"]:
        assert read((cases / name).read_bytes()) == (["https://shop.example/hat"], [])


def test_robots_txt_names_children():
    content = ROBOTS.encode() + b"# caf\xe9\nNoindex: https://a.example/\nSITEMAP : /b.xml # new"

    assert read(content) == ([], ["https://shop.example/a.xml", "/b.xml"])


@pytest.mark.parametrize("first", ["License: https://a.example/terms.xml", "Content-Signal: a=b"])
def test_robots_txt_may_start_with_an_unknown_record(first):
    assert read(f"{first}\n{ROBOTS}") == ([], ["https://shop.example/a.xml"])


def test_ampersands_are_read_the_same_wherever_a_chunk_ends():
    records = (
        "<!-- <![CDATA[ > -- <url>/old</url> --><url>/a?b&copy=1&amp;c&#38;&eacute;&no;&#</url>"
        "<url><![CDATA[/d?>&amp;&eacute;<!--]]>&e</url>"
    )

    for inside in range(len(records)):
        padding = " " * (CHUNK_BYTES - len("<urlset>") - inside)
        pages, _ = read(f"<urlset>{padding}{records}</urlset>")
        assert pages == ["/a?b&copy=1&c&é&no;&#", "/d?>&amp;&eacute;<!--&e"]


def test_an_external_dtd_is_not_read_and_costs_no_url_a_character(tmp_path):
    dtd = tmp_path / "a.dtd"
    dtd.write_text('<!ENTITY a "expanded">')
    record = '<url><loc>/&a;</loc><link href="/x&a;"/></url>'

    pages, _ = read(f'<!DOCTYPE urlset SYSTEM "{dtd.as_uri()}"><urlset>{record}</urlset>')

    assert pages == ["/&a;", "/x&a;"]


def test_a_text_sitemap_passes_on_paths_and_spaces():
    assert read(f"/a b\n{HAT}") == (["/a b", HAT], [])


REFUSED = {
    "no bytes": (b"", "is empty"),
    "only space": (" \r\n".encode("utf-16"), "is empty"),
    "empty gzip": (gzip.compress(b""), "is empty"),
    "html": ("<!DOCTYPE html><html><p>Oops", "is an HTML page"),
    "lower-case html": ("<!doctype html><title>Oops</title>", "is an HTML page"),
    "sloppy html": ("<html lang=en>", "is an HTML page"),
    "php warning": (f"<br />\n<b>Warning</b>{XML}", "is an HTML page"),
    "other xml": ("<Error><Code>AccessDenied</Code></Error>", "root <error>"),
    "unclosed tag": (XML.replace("</loc>", "", 1), "not well-formed XML.*/hat"),
    "only sitemaps": ("<urlset><sitemap><loc>/a.xml</loc></sitemap></urlset>", "<sitemapindex>"),
    "labelled url": (f"Home: {CAFE}\n{TEXT}", "line .*shop.example/café"),
    "damaged gzip member": (gzip.compress(TEXT.encode()) + gzip.compress(b"/a")[1:], "damaged"),
    "markup in a loc": (XML.replace("hat", "<b>hat</b>"), "markup inside a URL"),
    "two documents": (XML + XML, "more URLs after the end"),
    "records long after the root": (f"{XML}{'<br>' * 20_000}<url>/a</url>", "more URLs after"),
    "text after the root": (f"{XML}\n{TEXT}", "more URLs after the end"),
    "document before the declaration": (XML + declared("UTF-8") + XML, "more URLs after the end"),
    "text before the declaration": (TEXT + declared("UTF-8") + XML, "not well-formed XML"),
    "page that quotes a sitemap": (f"<html><pre>{declared('UTF-8')}{XML}", "is an HTML page"),
    "notice that cuts it off": (XML[: -len("</urlset>")] + "<br /><b>Fatal</b>", "cut off"),
    "comment that is never closed": (XML.replace("<url>", "<!--<url>"), "cut off"),
    "no locs": ("<urlset><url><href>/a</href></url></urlset>", "no URL in a <url>'s <loc>"),
    "text in a urlset": (f"<urlset>{CAFE}</urlset>", "no URL in a <url>'s <loc>"),
    "unknown encoding": (declared("klingon") + XML, "unsupported encoding"),
    "prose": ("Service unavailable\n/var/www/app.py", r"no http\(s\) URL"),
    "json": ('{"error": "busy"}', r"no http\(s\) URL"),
    "text before xml": (f"Warning\n<urlset><url><loc>\n{CAFE}\n</loc>", "line '<urlset>"),
    "url without a scheme": (f"{TEXT}shop.example/cap", "line 'shop.example/cap'"),
    "urls on one line": (f"{HAT} {CAFE}", "one full URL on each line"),
    "columns": (f"{HAT}\t2024-01-01", "one full URL on each line"),
    "latin-1 text": (TEXT.encode("latin-1"), "save it as UTF-8"),
    "robots.txt without sitemaps": ("User-agent: *\nSitemap:\n", "no Sitemap line"),
    "damaged gzip": (gzip.compress(XML.encode())[:-8] + bytes(8), "damaged gzip"),
    "default attributes": (f'<!DOCTYPE urlset [<!ATTLIST url a CDATA "b">]>{XML}', "attributes"),
    "long line": ("https://shop.example/" + "a" * MB, "line over 64 KB"),
    "long element": (urlset("a" * 3 * MB), "over 2 MB"),
    "long comment": ("<!--" + "a" * 3 * MB, "over 2 MB"),
    "deep nesting": ("<urlset>" + "<a>" * MB, "more than 200 deep"),
    "endless names": ("<urlset>" + "".join(f"<a{n}/>" for n in range(9999)), "too many"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_bad_file_is_refused_with_its_fault(fault):
    content, message = REFUSED[fault]

    with pytest.raises(SitemapError, match=message):
        read(content)


@pytest.mark.parametrize("whole", [urlset(*products(3)).encode(), gzip.compress(TEXT.encode())])
def test_a_file_cut_off_at_any_byte_is_refused(whole):
    for length in range(2, len(whole)):
        assert "cut off" in refusal(whole[:length])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("entity", ['a "/hat"', 'a SYSTEM "hat.txt"', '% a "b"'])
def test_entities_are_never_expanded(entity, encoding):
    content = f"<!DOCTYPE urlset [<!ENTITY {entity}>]><urlset><url><loc>&a;</loc></url></urlset>"

    assert "declares XML entities" in refusal(content.encode(encoding))


@pytest.mark.parametrize(
    "content",
    [
        '"https://ann:hunter2@shop.example/"',
        "<urlset><url><loc>https://shop.example/?token=" + "hunter2" * 30 + "</url>",
        "<sitemapindex>https://ann:hunter2& and much more besides@shop.example/",
    ],
)
def test_a_message_quotes_no_password(content):
    assert "hunter2" not in refusal(content)


def test_a_gzip_bomb_is_refused_before_the_first_batch():
    bomb = gzip.compress(TEXT.encode().ljust(MB)) * (MAX_BYTES // MB + 1)

    with pytest.raises(SitemapError, match="larger than 256 MB"):
        next(parse(io.BytesIO(bomb)))


def test_gzip_nesting_has_an_end():
    content = XML.encode()
    for _ in range(4):
        content = gzip.compress(content)

    assert "gzipped more than 3 times" in refusal(content)


LARGE = {
    "xml": lambda urls: urlset(*urls, extra="<lastmod>2024-01-01</lastmod>"),
    # Records of 64 bytes, so that each chunk ends at the same place inside a <loc>.
    "xml in step with the chunks": lambda urls: (
        ("<urlset>".ljust(32) + "".join(f"<url><loc>{url:42}</loc></url>" for url in urls))
        + "</urlset>"
    ),
    "rss": lambda urls: "<rss><channel>{}</channel></rss>".format(
        "".join(f"<item><link>{url}</link></item>" for url in urls)
    ),
    "text": "\r\n".join,
}


@pytest.mark.parametrize("form", LARGE)
def test_a_large_file_streams_in_small_batches_and_little_memory(form):
    urls = products(60_000)
    file = io.BytesIO(gzip.compress(LARGE[form](urls).encode(), 1))
    seen = 0

    tracemalloc.start()
    try:
        for batch in parse(file):
            assert len(batch.pages) < 2_000
            assert batch.pages == urls[seen : seen + len(batch.pages)]
            seen += len(batch.pages)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert seen == len(urls)
    assert peak < 2 * MB


FIELDS = [
    "<lastmod>2024-01-01T10:00:00+01:00</lastmod>",
    "<changefreq>daily</changefreq>",
    "<priority>0.5</priority>",
    "\n  ",
    "<image:image><image:loc>/hat.png</image:loc></image:image>",
    "<!-- <url><loc>/old</loc></url><url><loc>/older</loc></url> -->",
]
fields = st.lists(st.sampled_from(FIELDS), max_size=3).map("".join)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(fields, fields), max_size=8))
def test_no_arrangement_of_other_fields_hides_a_page(surroundings):
    urls = products(len(surroundings))
    records = "".join(
        f"<url>{before}<loc>{url}</loc>{after}</url>"
        for url, (before, after) in zip(urls, surroundings, strict=True)
    )

    assert read(f"<urlset>{records}</urlset>") == (urls, [])


SEEDS = [
    content.encode() if isinstance(content, str) else content
    for content in [*SAME_TWO_PAGES.values(), RSS, ROBOTS]
    if len(content) < 1000
]
splices = st.tuples(
    st.integers(0, 400),
    st.integers(0, 20),
    st.binary(max_size=4) | st.sampled_from([b"<", b"&", b"\0", b"<a>", b"</url>", b"<![CDATA["]),
)


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.sampled_from(SEEDS), st.lists(splices, min_size=1, max_size=3))
def test_mangled_input_gives_urls_or_a_named_error(content, edits):
    for start, length, insert in edits:
        content = content[:start] + insert + content[start + length :]

    try:
        pages, children = read(content)
    except SitemapError as error:
        assert str(error).startswith(("is ", "has ", "declares "))
    else:
        assert all(url and url == url.strip() for url in pages + children)
