"""`fastpca mca`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import fastpca as fp
from fastpca import settings
from fastpca.cli import options
from fastpca.cli.resources import Memory, Scheduler, Workers, configure_resources

MODELS = {"mca": "MaxCovariance", "cca": "CCA", "rda": "RDA"}
Region = Annotated[
    tuple[float, float, float, float] | None,
    Option(help="Keep this region of that field.", metavar="SOUTH NORTH WEST EAST"),
]
Variable = Annotated[list[str] | None, Option(help="That file's variable, if it has several.")]


def mca(
    context: Context,
    a: Annotated[Path, Argument(help="The netCDF file of the first field, X.", metavar="A")],
    b: Annotated[Path, Argument(help="That of the second, y. It may be the same.", metavar="B")],
    var_a: Variable = None,
    var_b: Variable = None,
    region_a: Region = None,
    region_b: Region = None,
    period: options.Period = None,
    select: options.Selection = None,
    drop_duplicates: options.DropDuplicates = False,
    missing_values: options.MissingValues = None,
    ignore_valid_range: options.IgnoreValidRange = False,
    modes: options.Modes = None,
    method: Annotated[str, Option(help="mca, cca or rda.")] = "mca",
    pcs: Annotated[int | None, Option(help="Truncate each field to so many EOFs.", min=1)] = None,
    lag: Annotated[int, Option(help="Pair A with B so many steps later.")] = 0,
    pair_by: Annotated[str, Option(help="auto, label, day, month, year or position.")] = "auto",
    anomalies: options.Anomalies = None,
    detrend: options.Detrend = False,
    missing: options.Missing = "raise",
    weights: options.Weights = "auto",
    standardize: options.Standardize = False,
    rotate: options.Rotate = None,
    test: options.Test = None,
    bootstrap: options.Bootstrap = None,
    output: options.Output = None,
    save: options.Save = None,
    plot: options.Plot = None,
    backend: options.BackendName = "auto",
    memory: Memory = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Find the patterns that two fields share, and print their strengths."""
    from fastpca.io.netcdf import read_fields

    shared = options.field_options(weights, anomalies, missing, backend, rotate)
    settings.check_choice("--method", method, tuple(MODELS))
    options.check_outputs([a, b], {"--output": output, "--save": save, "--plot": plot})
    context.with_resource(configure_resources(memory, scheduler, workers))
    fields = tuple(
        read_fields(
            [path],
            names or (),
            options.to_ranges(box and box[:2], box and box[2:], select),
            period,
            option=option,
            optional=True,
            drop_duplicates=drop_duplicates,
            missing_values=missing_values,
            ignore_valid_range=ignore_valid_range,
        )
        for path, names, box, option in [
            (a, var_a, region_a, "--var-a"),
            (b, var_b, region_b, "--var-b"),
        ]
    )
    for item in options.to_ranges(None, None, select):
        if not any(
            item in each.coords
            for field in fields
            for each in (field if isinstance(field, list) else [field])
        ):
            raise ValueError(
                f"--select names {item!r}, which neither field has. Check its spelling."
            )
    model: Any = getattr(fp, MODELS[method])(
        options.get_mode_count(modes, 3),
        n_pcs=pcs or "auto",
        lag=lag,
        pair_by=pair_by,
        standardize=standardize,
        detrend=detrend,
        **shared,
    ).fit(*fields)
    shown = model if rotate is None else fp.rotate(model, rotate)
    print(shown.summary())
    if test:
        print(fp.permutation_test(model, fields, test).summary())
    options.finish(shown, fields, bootstrap, output, save, plot)
