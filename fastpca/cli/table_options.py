"""The options of every command that reads a table."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fastpca.cli.options import printable
from fastpca.io.tables.options import TableOptions

DateFormat = Annotated[
    str | None, Option(help="How a table spells its dates, such as %d/%m/%Y.", metavar="FORMAT")
]
_ANNOTATIONS = {
    "sheet": Annotated[
        str | None, Option(help="The sheet of a workbook, or the array of a .npz file.")
    ],
    "header_row": Annotated[
        int | None, Option(help="The row of the column names, from 1, or 0 for none.", min=0)
    ],
    "skip_footer": Annotated[
        int | None, Option(help="The number of non-empty last rows that are not samples.", min=0)
    ],
    "separator": Annotated[str | None, Option(help="One character, tab or space.")],
    "decimal": Annotated[str | None, Option(help="The decimal mark: . or ,")],
    "encoding": Annotated[
        str | None, Option(help="For text that is not in UTF-8, UTF-16 or Windows-1252.")
    ],
    "na_values": Annotated[
        list[str] | None, Option(help="A cell that means a missing number. May be repeated.")
    ],
}


def add_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `table_options` of `command` by one option for each field."""

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        table_options = TableOptions(**{name: arguments.pop(name) for name in _ANNOTATIONS})
        command(**arguments, table_options=table_options)

    signature = inspect.signature(command)
    parameters = [item for item in signature.parameters.values() if item.name != "table_options"]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _ANNOTATIONS.items()
    ]
    vars(run_command)["__signature__"] = signature.replace(parameters=parameters)
    run_command.__annotations__ = {item.name: item.annotation for item in parameters}
    return run_command


def print_notes(notes: list[str]) -> None:
    print("\n".join(printable(note).replace("\n", " ") for note in notes))


def read_table_series(
    file: Path,
    names: list[str],
    ranges: dict[str, Any],
    period: Any,
    table_options: TableOptions,
    date_format: str | None,
) -> Any:
    from fastpca.inputs.regions import inside
    from fastpca.io.tables.series import read_series

    if ranges:
        raise ValueError(
            "--lat, --lon and --select apply to netCDF files. Choose columns with --var."
        )
    series, notes = read_series(file, names, table_options, date_format)
    print_notes(notes)
    return series if period is None else series[inside(series, {"time": period}, "--period").values]
