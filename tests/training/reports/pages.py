"""Reads a report's page as its reader would."""

import re
from html import unescape


def text_of(html):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", html)).split())


def opening_of(page):
    """Give the first section's text, having checked that it is as brief as an opening must be."""
    kind, html = re.search(r"<section([^>]*)>(.*?)</section>", page, re.DOTALL).groups()
    assert "conclusion" in kind
    said = re.sub(r"[ \n]+", " ", unescape(re.sub(r"<[^>]+>", " ", html))).strip()
    assert 2 <= len(re.findall(r"\.(?: |$)", said)) <= 3, said
    assert len(re.findall(r"(?<![\w.,])\d[\d,.]*", said.replace("95% interval", ""))) <= 4, said
    return said


def rows_of(page, heading):
    """Give the cells of each row in the section whose heading starts so."""
    html = re.search(rf"<h2>{heading}.*?</section>", page, re.DOTALL)[0]
    return [
        [text_of(cell) for cell in re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", row, re.DOTALL)]
        for row in re.findall(r"<tr\b.*?</tr>", html, re.DOTALL)
    ]
