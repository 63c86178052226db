"""The examples in the manual, so that tests run the very text that users read."""

import re
import textwrap
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
PAGES = sorted([*DOCS.parent.glob("*.md"), *DOCS.rglob("*.md")])


def examples(page, language="yaml"):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)


def blocks(*languages):
    """Every page's, each with its file and line."""
    for page in PAGES:
        text = page.read_text()
        for found in re.finditer(r"^( *)```(\w+)\n(.*?)^\1```", text, re.MULTILINE | re.DOTALL):
            if found[2] in languages:
                line = text.count("\n", 0, found.start()) + 1
                yield f"{page.relative_to(DOCS.parent)}:{line}", found[2], textwrap.dedent(found[3])
