"""The README's quick start runs, and the docs' links lead somewhere."""

import re
import textwrap

import flask
import pytest

from negative_cache_wsgi.testing import crawl, empty_cache

from .support.servers import ROOT

PAGES = [ROOT / "README.rst", ROOT / "CHANGELOG.rst", *sorted(ROOT.glob("docs/*.rst"))]


def test_the_quick_start_runs(tmp_path):
    readme = (ROOT / "README.rst").read_text()
    code = re.search(r"code-block:: python\n\n((?:    .*\n|\n)+)", readme)[1]
    app = flask.Flask("shop", instance_path=str(tmp_path))
    exec(textwrap.dedent(code), {"app": app})

    with empty_cache(app.extensions["negative_cache"]):
        responses = [crawl(app, "https://shop.example/products/gone") for _ in "12"]

    assert ["Cache-Status" in response.headers for response in responses] == [False, True]


def anchors_of(page):
    titles = re.findall(r"^(.+)\n[-=~]{3,}$", page.read_text(), re.MULTILINE)
    return {"-".join(re.findall(r"[a-z0-9]+", title.lower())) for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"<([^<>:#]*)#?([\w-]*)>`_", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
