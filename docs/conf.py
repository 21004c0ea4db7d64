"""How `make docs` builds the site. It needs neither a GPU nor the network."""

import re
import sys
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.ext.napoleon import Config, NumpyDocstring

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS.parent))

import ndarray  # noqa: E402
from docs.site import reference  # noqa: E402

project, release = "ndarray", ndarray.__version__
extensions = ["myst_parser"]
default_role = "literal"
myst_heading_anchors = 3  # named as on GitHub
smartquotes = False  # docstrings quote strings
add_module_names = False
maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"ndarray {release}"
html_static_path = ["site/style.css"]
html_css_files = ["style.css"]
html_copy_source = html_show_copyright = False

LISTED_PAGE = re.compile(r"^- \[(.+?)\]\(([\w/-]+)\.md\)", re.MULTILINE)
SECTIONS = Config(napoleon_use_param=False, napoleon_use_rtype=False, napoleon_use_ivar=True)


def add_contents(app: Sphinx, page: str, source: list[str]) -> None:
    """Make the sidebar from the lists of pages in each index.md, which GitHub can show too."""
    if page.rpartition("/")[2] != "index" or page.startswith("reference/"):
        return
    for section in source[0].split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        entries = [f"{title} <{name}>" for title, name in LISTED_PAGE.findall(section)]
        if page == "index" and caption == "Reference":
            entries.insert(0, "reference/index")
            link = "- [API reference](reference/index): every public name, from its docstring.\n"
            source[0] = source[0].replace("## Reference\n\n", f"## Reference\n\n{link}")
        if entries:
            source[0] += "\n".join(["\n```{toctree}", ":hidden:", f":caption: {caption}", *entries])
            source[0] += "\n```\n"


def converted(docstring: str) -> str:
    """As reStructuredText, which would misread a suffix, as in `n`th, and a URL with `r_.html`."""
    docstring = re.sub(r"(?<!\S)https://\S*[\w/]", r"`<\g<0>>`__", docstring)
    docstring = re.sub(r"(?<!\S)(`\w+`)(?=[a-z])", r"\1\\ ", docstring)
    return str(NumpyDocstring(docstring, SECTIONS))


def setup(app: Sphinx) -> None:
    app.connect("builder-inited", lambda _: reference.write(DOCS / "reference", converted))
    app.connect("source-read", add_contents)
