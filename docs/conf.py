"""Sphinx's settings, for `make docs`."""

import re
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

project = "fastpca"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "docs.example_figures",
]
templates_path = ["_templates"]
html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["manual.css"]
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True  # without it, Napoleon drops the final underscore of attributes
toc_object_entries_show_parents = "hide"


def is_scikit_learn_member(app: Any, kind: str, name: str, member: Any, *_: Any) -> bool | None:
    """Skip members inherited from scikit-learn, whose docstrings link to its own manual."""
    return str(getattr(member, "__module__", "")).startswith("sklearn") or None


def separate_docstring_sections(
    app: Any, kind: str, name: str, member: Any, options: Any, lines: list[str]
) -> None:
    """Napoleon ends a section only at two blank lines, and reads a property's colon as a type."""
    text = re.sub(r"\n\n(?=[^\s>])", "\n\n\n", "\n".join(lines))
    lines[:] = (text.replace(": ", " \N{EN DASH} ") if kind == "property" else text).split("\n")


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", is_scikit_learn_member)
    app.connect("autodoc-process-docstring", separate_docstring_sections, priority=400)
