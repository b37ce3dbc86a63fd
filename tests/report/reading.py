"""The commands that read what a worker has saved, and the page that `report` writes."""

from html.parser import HTMLParser

APP = ("--app", "reported:cache")
REPORT, PAGES = (*APP, "report"), (*APP, "pages")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data
