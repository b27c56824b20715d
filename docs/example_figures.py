"""Sphinx extension that replaces each figure marker with the figure that the page's code writes."""

import os
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from sphinx.application import Sphinx

from docs.page_runner import FIGURE_MARKER, REPOSITORY, run_page, write_input_files

DPI = 160
SCALE_PERCENT = 60  # keeps figures sharp on high-resolution screens, and links each to its file


def insert_figures(app: Sphinx, document_name: str, source: list[str]) -> None:
    """Run the examples of a page that has figure markers, and edit `source` in place."""
    if not FIGURE_MARKER.search(source[0]):
        return
    page = Path(app.env.doc2path(document_name))
    for module_path in REPOSITORY.glob("fastpca/**/*.py"):  # a change can alter any figure
        app.env.note_dependency(module_path)
    figure_directory = Path(app.doctreedir, "figures")
    figure_directory.mkdir(parents=True, exist_ok=True)

    with TemporaryDirectory() as directory, matplotlib.rc_context({"savefig.dpi": DPI}):
        if not write_input_files(page, Path(directory)):
            return
        run_page(page, Path(directory))

        def build_directive(marker: re.Match[str]) -> str:
            figure_path = figure_directory / f"{page.stem}-{marker['file_name']}"
            shutil.copy(Path(directory, marker["file_name"]), figure_path)
            relative_path = Path(os.path.relpath(figure_path, page.parent)).as_posix()
            options = f":alt: {marker['file_name']}\n:scale: {SCALE_PERCENT}"
            return f"~~~{{figure}} {relative_path}\n{options}\n\n{marker['caption']}\n~~~"

        source[0] = FIGURE_MARKER.sub(build_directive, source[0])


def setup(app: Sphinx) -> None:
    app.connect("source-read", insert_figures)
