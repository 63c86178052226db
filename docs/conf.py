"""The manual as a site, whose source folder is the repository. Build it with `make site`."""

import re

project = html_title = "isoline"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["*.md", "docs/**"]
myst_heading_anchors = 4
html_theme = "furo"
html_show_copyright = html_copy_source = False
suppress_warnings = ["misc.highlighting_failure"]


def _add_navigation(_, page, source):
    """The sidebar comes from the README's table of pages, so that there is one list."""
    rows = re.findall(r"^\| (.+?) \| (\[.+) \|$", source[0].partition("\n## Manual")[2], re.M)
    for topic, cell in rows if page == root_doc else ():
        pages = "\n".join(re.findall(r"\]\((\S+?)\.md\)", cell))
        source[0] += f"\n```{{toctree}}\n:caption: {topic}\n:hidden:\n\n{pages}\n```\n"


def setup(app):
    app.connect("source-read", _add_navigation)
