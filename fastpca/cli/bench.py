"""`fastpca bench`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fastpca as fp
from fastpca.cli import options
from fastpca.cli.table_options import add_table_options, print_notes
from fastpca.io.tables.formats import NUMPY_SUFFIXES
from fastpca.io.tables.options import TableOptions

SYNTHETIC = (2000, 10000, "float32")
FIELD_TYPES = (".nc", ".nc4", ".cdf", ".netcdf", ".zarr")


def _read_data(
    file: Path, variable: str | None, dim: str | None, table_options: TableOptions
) -> Any:
    from fastpca.io.tables.reader import load_matrix, load_table

    if file.suffix.lower() in NUMPY_SUFFIXES:
        return load_matrix(file, table_options.sheet)
    if file.suffix.lower() in FIELD_TYPES:
        from fastpca.io.netcdf import read_fields

        return read_fields([file], [variable] if variable else (), dim=dim)
    roles = load_table(file, table_options).assign_roles(prefix="--")
    print_notes(roles.notes)
    return roles.variables


@add_table_options
def bench(
    file: Annotated[
        Path | None,
        Argument(help="A netCDF field, a table or a NumPy matrix. By default, synthetic data."),
    ] = None,
    components: Annotated[
        int | None, Option(help="How many. By default 10, or all if there are fewer.", min=1)
    ] = None,
    method: Annotated[
        list[str] | None, Option(help="Run only this one beside fastpca. May be repeated.")
    ] = None,
    seconds: Annotated[float, Option(help="Repeat each for about this long.", min=0)] = 1,
    var: Annotated[str | None, Option(help="The variable, if the file has several.")] = None,
    dim: Annotated[str | None, Option(help="The dimension of the samples.")] = None,
    json: Annotated[Path | None, Option(help="Write the figures to this file.")] = None,
    plot: Annotated[
        Path | None, Option(help="Draw time against error in this PNG, PDF or SVG file.")
    ] = None,
    *,
    table_options: TableOptions,
) -> None:
    """Time each solver, backend and installed peer, with its error and memory."""
    from fastpca.comparing.comparison import common_matrix
    from fastpca.synthetic import power_law

    options.check_outputs([file] if file else [], {"--json": json, "--plot": plot})
    X = (
        common_matrix(_read_data(file, var, dim, table_options), dim)
        if file
        else power_law(*SYNTHETIC)
    )
    found = fp.compare(X, components or min(10, *X.shape), methods=method or None, seconds=seconds)
    print(found.summary())
    if json:
        found.to_json(json)
        print(f"wrote {json}")
    if plot:
        options.save_figure(found.plot(), plot)
