"""A whole PCA of a table on one page."""

import os
from pathlib import Path
from typing import Any

from fastpca import __version__
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.roles import assign_roles
from fastpca.io.tables.options import TableOptions
from fastpca.io.tables.reader import load_table
from fastpca.reporting.markup import bullets, document, tag
from fastpca.reporting.sections import STEPS
from fastpca.reporting.study import Study
from fastpca.storage.atomic import PathLike, check_replaceable, check_writable, replacing


class Report:
    """What `report` found. A notebook shows its page.

    Attributes
    ----------
    html : str
    findings : dict of lists of sentences, by the title of each step
    model : the fitted PCA
    scores, diagnosis, rules : pandas.DataFrame
    outliers : as `fp.outliers` gives them, for a robust fit
    n_components : int, how many are interpreted
    """

    def __init__(self, study: Study, title: str) -> None:
        sections = list(enumerate((step(study) for step in STEPS), 1))
        self.model, self.scores, self.n_components = study.model, study.scores, study.count
        self.diagnosis, self.rules = study.diagnosis, study.rules
        self.outliers = study.outliers
        self.findings = {section.title: section.findings for _, section in sections}
        notes = [f"{len(study.scores)} rows", *study.roles.notes]
        self.html = document(
            title,
            tag("h1", title),
            tag("p", "; ".join(notes) + ".", class_="aside"),
            tag("nav", *(tag("a", f"{i}. {each.title}", href=f"#step{i}") for i, each in sections)),
            *(
                tag(
                    "section",
                    tag("h2", f"{i}. {each.title}", id=f"step{i}"),
                    bullets(each.findings),
                    *each.evidence,
                )
                for i, each in sections
            ),
            tag("p", f"Written by fastpca {__version__}.", class_="aside"),
        )

    def save(self, path: PathLike) -> None:
        """Write the page, which needs no other file."""
        with replacing(path) as draft:
            draft.write_text(self.html, encoding="utf-8")

    def summary(self) -> str:
        """The findings of each step."""
        return "\n".join(
            "\n".join([title, *(f"  {line}" for line in lines)])
            for title, lines in self.findings.items()
        )

    __repr__ = summary

    def _repr_html_(self) -> str:
        style = "width:100%;height:700px;border:0"
        return str.__str__(tag("iframe", srcdoc=self.html, sandbox="", style=style))


@add_shared_entries()
def report(
    X: Any,
    path: PathLike | None = None,
    *,
    n_components: Any = None,
    standardize: bool = False,
    missing: Any = "fill",
    columns: Any = None,
    exclude: Any = None,
    label: Any = None,
    group: Any = None,
    title: str | None = None,
    read_options: dict[str, Any] | None = None,
) -> Report:
    """Run a complete PCA of a table, and describe it in an HTML report.

    The report diagnoses the data, chooses and interprets the components, and checks their
    stability.

    Parameters
    ----------
    X : data frame, array-like, str or path-like
        The table, or the path of a file that `read_table` reads.
    path : str, path-like or None, default=None
        Output path of the HTML page. None writes no file.
    n_components : int, float or None, default=None
        Number of components to interpret, or the fraction of the variance that they must explain.
        None selects the number that `choose_components` recommends, limited to between 2 and 10.
    standardize : bool, default=False
        Whether to divide each feature by its standard deviation. The report compares both scalings
        in either case.
    columns : list of str or None, default=None
        Columns to analyze. None selects all numeric columns except identifiers.
    exclude : list of str or None, default=None
        Columns to leave out.
    label : str or None, default=None
        Column that names the rows. None selects a suitable text column.
    group : str or None, default=None
        Column by which the rows are colored. None selects a suitable text column.
    title : str or None, default=None
        Title of the page. None derives it from the file name, if there is one.
    read_options : dict or None, default=None
        Arguments of `read_table`, such as ``{"sheet": "data"}``, if `X` is a path.

    Returns
    -------
    Report
        It has the page as `html`, the `findings` of each step, the fitted `model`, its `scores` and
        `n_components`, and the methods `save` and `summary`. A notebook displays the page.

    See Also
    --------
    read_table : Read the table.
    choose_components : The rules for the number of components.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((40, 4)) * [4, 3, 2, 1]
    >>> result = fp.report(X, n_components=2)
    >>> result.n_components, "<html" in result.html
    (2, True)
    """
    is_path = isinstance(X, str | os.PathLike)
    if path is not None:
        check_replaceable(check_writable(path, [X] if is_path else []), None)
    if is_path:
        title = title or f"Principal components of {Path(X).name}"
        table = load_table(X, TableOptions(**read_options or {}).keep_as_text(label))
        roles = table.assign_roles(columns=columns, exclude=exclude, label=label, group=group)
    elif read_options:
        raise ValueError("read_options applies only if X is a path. Remove it.")
    else:
        roles = assign_roles(X, columns, exclude, label, group)
    study = Study(roles, n_components, standardize, missing)
    found = Report(study, title or "Principal components")
    if path is not None:
        found.save(path)
    return found
