"""The release page's text, without a browser."""

from bs4 import BeautifulSoup


class Page:
    def __init__(self, path):
        self.path = path
        self.select = BeautifulSoup(path.read_text(), "html.parser").select
        (self.text,) = self.texts("main")

    def texts(self, selector):
        return [_text(element) for element in self.select(selector)]

    def section(self, name):
        return "".join(self.texts(f"#{name}"))

    def card(self, title):
        (found,) = (text for text in self.texts("details.problem") if text.startswith(title))
        return found

    def cell(self, case, column):
        index = next(n for n, heading in enumerate(self.texts(".matrix thead th")) if column in heading)
        (row,) = (row for row in self.select(".matrix tbody tr") if _text(row.th) == case)
        return _text(row.select("th, td")[index])


def _text(element):
    return " ".join(element.get_text(" ").split())
