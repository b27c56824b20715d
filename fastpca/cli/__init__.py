"""The `fastpca` command."""

import os
import sys
import warnings
from typing import Any

import typer

from fastpca.cli.bench import bench
from fastpca.cli.eof import eof
from fastpca.cli.info import info
from fastpca.cli.limits import apply_limits
from fastpca.cli.mca import mca
from fastpca.cli.options import printable
from fastpca.cli.pca import pca
from fastpca.cli.project import project
from fastpca.cli.ssa import ssa

app = typer.Typer(
    help="Fast, exact principal component analysis and EOFs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(apply_limits)
app.command()(eof)
app.command()(pca)
app.command()(mca)
app.command()(ssa)
app.command()(project)
app.command()(bench)
app.command()(info)


def _report(kind: str, message: object) -> None:
    text = printable(str(message)).replace("\n", " ")
    print(f"fastpca: {kind}: {text}", file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _report("warning", message)


def main(arguments: list[str] | None = None) -> None:
    if "dask" not in sys.modules:  # xarray cannot write netCDF files with query planning
        os.environ["DASK_ARRAY__QUERY_PLANNING"] = "False"
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="fastpca")
        except (ValueError, TypeError, OSError, MemoryError, ImportError, RuntimeError) as error:
            _report("error", error)
            raise SystemExit(1) from None
