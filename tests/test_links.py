import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
SOURCES = [
    path
    for folder in ("contracts", "engine", "training", "ops", "tests")
    for path in (ROOT / folder).rglob("*")
    if path.suffix in {".py", ".toml", ".yml", ".yaml", ".json", ".html", ".js", ""}
    and path.is_file()
]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links():
    """Each link as the file that holds it, the file that it names, and its anchor."""
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
            yield page, page.parent / path if path else page, anchor
    for source in SOURCES:
        text = source.read_text(encoding="utf-8", errors="replace")
        for path, anchor in re.findall(r"(?<![\w/])(docs/[\w/.-]*\w)#?([\w-]*)", text):
            yield source, ROOT / path, anchor


def test_every_link_to_a_file_or_a_heading_resolves():
    found = list(links())
    assert {".md", ".py", ".yml"} <= {holder.suffix for holder, _, _ in found}
    broken = [
        f"{holder.relative_to(ROOT)}: {target.name} {anchor}"
        for holder, target, anchor in found
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)
