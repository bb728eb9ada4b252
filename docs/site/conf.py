"""Sphinx's settings. The source folder is the repository, so a link means the same in both."""

import inspect
import re
import shutil
from pathlib import Path

from sphinx.util import logging

import loadstone
from loadstone._estimator.base import Attribute

project = "loadstone"
release = loadstone.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinxarg.ext",
]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "tests/data/README.md"]
exclude_patterns = [".*", "build", "docs/site"]
templates_path = [str(Path(__file__).with_name("templates"))]
myst_heading_anchors = 3
smartquotes_action = "D"  # dashes only: quotes are often those of a string
highlight_language = "text"

# Backticks in a docstring hold any code. They link if they name an object, and must if that name
# starts with "loadstone.".
default_role = "py:obj"
nitpicky = True
nitpick_ignore_regex = [("py:obj", r"(?!loadstone\.).*")]

add_module_names = False
autodoc_typehints = "none"  # ArrayLike alone would expand to several lines
napoleon_google_docstring = napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"loadstone {release}"
html_extra_path = ["index.html"]
html_copy_source = html_show_copyright = False

# Pages of names that have gone must not outlive them.
shutil.rmtree(Path(__file__).parents[1] / "api", ignore_errors=True)


def add_navigation(app, name, source):
    """The README's list of pages is the only one."""
    if name == root_doc:
        pages = re.findall(r"\]\(([^)#]+)\.md\)", source[0].partition("\n## Docs\n")[2])
        source[0] += "\n".join(["\n```{toctree}\n:hidden:", *pages, "```\n"])
    elif name == "tests/data/README":
        source[0] = "---\norphan: true\n---\n" + source[0]


def prepare_docstring(app, what, name, member, options, lines):
    """Docstrings are written for `help`: plain text under NumPy's headings."""
    text = re.sub(r"^Alias for field number \d+", "", "\n".join(lines))  # of a named tuple
    if (getattr(member, "__module__", None) or "").startswith("sklearn."):
        text = "As in scikit-learn.\n"
    prose, heading, examples = text.partition("Examples\n--------")
    prose = re.sub(r"^(\w+(?:, \w+)*,)\n", r"\1 ", prose, flags=re.MULTILINE)
    # Outside backticks and lists of names, these marks are mathematics and not markup.
    markup = r"(`[^`]*`|^\w+(?:, \w+)*(?= : |$))|([|*]|_(?!\w))"
    prose = re.sub(markup, lambda m: m[1] or "\\" + m[2], prose, flags=re.MULTILINE)
    result = getattr(member, "__annotations__", {}).get("return")
    if isinstance(result, str):
        result = inspect.unwrap(member).__globals__.get(result)
    if inspect.isclass(result) and result.__module__.startswith("loadstone."):
        prose += f"\n:returns: :class:`~{result.__module__}.{result.__name__}`\n\n"
    lines[:] = (prose + heading + examples).split("\n")


def skip_plumbing(app, what, name, member, skip, options):
    """Settings and fitted attributes are described in their estimator's docstring."""
    owner = getattr(loadstone, app.env.current_document.autodoc_class or "", None)
    if hasattr(owner, "fit") and (
        isinstance(member, Attribute) or name in inspect.signature(owner).parameters
    ):
        return True
    return bool(re.fullmatch(r"set_\w+_request|get_metadata_routing|onnx_\w+", name)) or None


def require_every_public_name(app, environment):
    public = [
        f"{module.__name__}.{name}"
        for module in (loadstone, loadstone.plot)
        for name in module.__all__
    ]
    for name in sorted(set(public) - set(environment.domains["py"].objects)):
        logging.getLogger(__name__).warning("%s is missing from docs/reference.md", name)


def setup(app):
    app.connect("source-read", add_navigation)
    app.connect("autodoc-process-docstring", prepare_docstring, priority=400)  # before napoleon
    app.connect("autodoc-skip-member", skip_plumbing)
    app.connect("env-check-consistency", require_every_public_name)
