"""`fastpca pca`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fastpca as fp
from fastpca import exceptions, settings
from fastpca.cli import options
from fastpca.cli.table_options import add_table_options, print_notes
from fastpca.io.tables.formats import strip_compression_suffix
from fastpca.io.tables.options import TableOptions

SHOWN_VARIABLES, SHOWN_MODES = 30, 6


def _check_default_output(path: Path, result: Any, option: str) -> None:
    """A file that the user did not name may hold edits, or the results of another table."""
    from fastpca.io.tables.output import is_table_unchanged

    if path.exists() and not is_table_unchanged(result, path):
        raise FileExistsError(
            f"{path} exists and differs from these results. Add --overwrite to replace it, or "
            f"name another file with {option}."
        )


@add_table_options
def pca(
    table: Annotated[Path, Argument(help="A text, Excel, Parquet or NumPy file.", metavar="TABLE")],
    components: Annotated[
        float | None, Option(help="How many, or a share of the variance. By default all.", min=0)
    ] = None,
    standardize: Annotated[
        bool, Option("--standardize", help="Analyse the correlations, not the covariances.")
    ] = False,
    columns: Annotated[
        list[str] | None, Option(help="The variables. By default all numbers but identifiers.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(help="Columns to leave out.")] = None,
    label: Annotated[str | None, Option(help="The column that names the rows.")] = None,
    group: Annotated[str | None, Option(help="The column that colours them.")] = None,
    missing: options.Missing = "fill",
    scores: Annotated[Path | None, Option(help="By default NAME-scores.csv, here.")] = None,
    loadings: Annotated[Path | None, Option(help="By default NAME-loadings.csv, here.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace NAME-scores.csv and NAME-loadings.csv.")
    ] = False,
    report: Annotated[Path | None, Option(help="Write the whole study to this HTML file.")] = None,
    plot: Annotated[
        Path | None, Option(help="Draw the biplot in this PNG, PDF or SVG file.")
    ] = None,
    save: options.Save = None,
    *,
    table_options: TableOptions,
) -> None:
    """Take the principal components of a table, print them, and write its scores and loadings."""
    import pandas as pd

    from fastpca.inputs.gaps import OPTIONS
    from fastpca.io.tables.output import write_table
    from fastpca.io.tables.reader import load_table
    from fastpca.reporting.study import Study, scale_warning

    settings.check_choice("--missing", missing, OPTIONS)
    named_paths = {"--scores": scores, "--loadings": loadings}
    stem = strip_compression_suffix(table).stem
    table_paths = {
        option: path or Path(f"{stem}-{option[2:]}.csv") for option, path in named_paths.items()
    }
    options.check_outputs(
        [table], {**table_paths, "--report": report, "--plot": plot, "--save": save}
    )
    source = load_table(table, table_options.keep_as_text(label))
    source.frame.index += 1
    roles = source.assign_roles(
        columns=columns, exclude=exclude, label=label, group=group, prefix="--"
    )
    print_notes(roles.notes)
    count = int(components) if components is not None and components % 1 == 0 else components
    study = Study(roles, count, standardize, missing)
    model, by_variable = study.model, study.model.components().T.rename_axis("variable")
    print(model.summary())
    if count is None:
        print(f"recommended number of components: {study.null.n_components}")
    if len(by_variable) <= SHOWN_VARIABLES:
        print(
            options.printable(
                by_variable.iloc[:, :SHOWN_MODES]
                .rename_axis(None)
                .to_string(float_format="{:.3f}".format)
            )
        )
    spreads = pd.Series(model.var_**0.5, by_variable.index)[model.var_ > 0]
    if not standardize and (uneven := scale_warning(spreads)):
        exceptions.warn(f"{uneven} If their units differ, add --standardize.")
    by_row = study.scores.rename_axis(study.scores.index.name or "row")
    results = {"--scores": by_row, "--loadings": by_variable}
    for option, path in table_paths.items():
        if named_paths[option] is None and not overwrite:
            _check_default_output(path, results[option], option)
    for option, path in table_paths.items():
        write_table(results[option], path)
        print(f"wrote {path}")
    if save:
        fp.save(model, save)
        print(f"wrote {save}")
    if plot:
        options.save_figure(fp.plot.biplot(model, roles.variables, groups=roles.groups), plot)
    if report:
        from fastpca.reporting.page import Report

        Report(study, f"Principal components of {table.name}").save(report)
        print(f"wrote {report}")
