"""`fastpca eof`."""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

import fastpca as fp
from fastpca import settings
from fastpca.cli import options
from fastpca.cli.resources import Memory, Scheduler, Workers, configure_resources


def eof(
    context: Context,
    files: options.Files,
    var: options.Variables = None,
    modes: options.Modes = None,
    lat: options.Latitudes = None,
    lon: options.Longitudes = None,
    period: options.Period = None,
    select: options.Selection = None,
    members: options.Members = False,
    drop_duplicates: options.DropDuplicates = False,
    missing_values: options.MissingValues = None,
    ignore_valid_range: options.IgnoreValidRange = False,
    anomalies: options.Anomalies = None,
    detrend: options.Detrend = False,
    pool_members: options.PoolMembers = False,
    missing: options.Missing = "raise",
    weights: options.Weights = "auto",
    standardize: options.Standardize = False,
    balance: Annotated[
        bool, Option("--balance", help="Give each of several fields the same total variance.")
    ] = False,
    rotate: options.Rotate = None,
    bootstrap: options.Bootstrap = None,
    output: options.Output = None,
    save: options.Save = None,
    plot: options.Plot = None,
    scree: Annotated[Path | None, Option(help="Draw the variances in this file.")] = None,
    dim: Annotated[
        list[str] | None,
        Option(help="A dimension of the samples; by default, time. May be repeated."),
    ] = None,
    solver: Annotated[str, Option(help="auto, lanczos, power, randomized, gram or full.")] = "auto",
    backend: options.BackendName = "auto",
    memory: Memory = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Take the EOFs of a field, and print the variance that each explains."""
    from fastpca.io.netcdf import get_sample_dims, read_fields
    from fastpca.solvers.planner import SOLVERS

    shared = options.field_options(weights, anomalies, missing, backend, rotate)
    settings.check_choice("--solver", solver, SOLVERS)
    if standardize and balance:
        raise ValueError("--standardize and --balance are two ways to scale. Choose one.")
    options.check_outputs(
        files, {"--output": output, "--save": save, "--plot": plot, "--scree": scree}
    )
    context.with_resource(configure_resources(memory, scheduler, workers))
    field = read_fields(
        files,
        var or (),
        options.to_ranges(lat, lon, select),
        period,
        dim and dim[0],
        one_member_per_file=members,
        drop_duplicates=drop_duplicates,
        missing_values=missing_values,
        ignore_valid_range=ignore_valid_range,
    )
    scaling = "field" if balance else standardize
    model: Any = fp.EOF(
        options.get_mode_count(modes, 10),
        standardize=scaling,
        detrend=detrend,
        pool_members=pool_members,
        solver=solver,
        **shared,
    )
    start = time.perf_counter()
    model.fit(field, dim=dim or get_sample_dims(field))
    model = model if rotate is None else fp.rotate(model, rotate)
    print(model.summary())
    print(f"fitted in {time.perf_counter() - start:.2f} s")
    errors = options.finish(model, field, bootstrap, output, save, plot)
    if scree:
        options.save_figure(fp.plot.scree(model, errors=errors or True), scree)
