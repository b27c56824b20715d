"""`fastpca ssa`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import fastpca as fp
from fastpca.cli import options
from fastpca.cli.resources import Memory, Scheduler, Workers, configure_resources
from fastpca.cli.table_options import DateFormat, add_table_options, read_table_series
from fastpca.io.tables.formats import has_table_suffix
from fastpca.io.tables.options import TableOptions


@add_table_options
def ssa(
    context: Context,
    file: Annotated[Path, Argument(help="A netCDF file, or a table of series.", metavar="FILE")],
    var: options.Variables = None,
    modes: options.Modes = None,
    window: Annotated[
        int | None,
        Option(
            help="In steps; by default a quarter of the record, for several series at most 60.",
            min=1,
        ),
    ] = None,
    groups: Annotated[
        str | None,
        Option(
            help="The modes to rebuild together, such as 1,2+3,4+5. By default by w-correlation."
        ),
    ] = None,
    lat: options.Latitudes = None,
    lon: options.Longitudes = None,
    period: options.Period = None,
    select: options.Selection = None,
    drop_duplicates: options.DropDuplicates = False,
    missing_values: options.MissingValues = None,
    ignore_valid_range: options.IgnoreValidRange = False,
    center: Annotated[bool, Option(help="Subtract the mean.")] = True,
    anomalies: options.Anomalies = None,
    detrend: options.Detrend = False,
    missing: options.Missing = "raise",
    weights: options.Weights = "auto",
    standardize: options.Standardize = False,
    test: options.Test = None,
    output: options.Output = None,
    save: options.Save = None,
    plot: options.Plot = None,
    spectrum: Annotated[
        Path | None, Option(help="Draw the test against red noise in this file.")
    ] = None,
    backend: options.BackendName = "auto",
    memory: Memory = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    date_format: DateFormat = None,
    *,
    table_options: TableOptions,
) -> None:
    """Split a series or a field into its trend and oscillations."""
    from fastpca.inputs.counts import mode_positions
    from fastpca.inputs.labelling import named_fields
    from fastpca.io.netcdf import read_fields
    from fastpca.storage import export

    shared = options.field_options(weights, anomalies, missing, backend)
    options.check_outputs(
        [file], {"--output": output, "--save": save, "--plot": plot, "--spectrum": spectrum}
    )
    context.with_resource(configure_resources(memory, scheduler, workers))
    modes = options.get_mode_count(modes, 10)
    texts = [group.split("+") for group in groups.replace(" ", "").split(",")] if groups else []
    if not all(text.isdecimal() for group in texts for text in group):
        raise ValueError(f"--groups takes numbers of modes, as in 1,2+3,4+5, not {groups!r}.")
    chosen = [
        (mode_positions([int(text) for text in group], modes) + 1).tolist() for group in texts
    ]
    ranges = options.to_ranges(lat, lon, select)
    if has_table_suffix(file):
        options.reject_field_options(drop_duplicates, missing_values, ignore_valid_range)
        series = read_table_series(file, var or [], ranges, period, table_options, date_format)
    else:
        series = read_fields(
            [file],
            var or [],
            ranges,
            period,
            series=True,
            drop_duplicates=drop_duplicates,
            missing_values=missing_values,
            ignore_valid_range=ignore_valid_range,
        )
    model = fp.SSA(
        modes, window=window, center=center, standardize=standardize, detrend=detrend, **shared
    ).fit(series)
    chosen = chosen or model.groups()
    print(model.summary())
    print("groups:", ", ".join("+".join(map(str, group)) for group in chosen))
    if test or spectrum:
        print((found := fp.monte_carlo(model, series, test or 1000)).summary())
    if output:
        parts = [
            (f"group_{number}", f"the part in modes {name}", named_fields(model, part))
            for number, (name, part) in enumerate(model.decompose(chosen).items(), 1)
        ]
        export.write(parts + export.results_of(model), export.attributes_of(model), output)
        print(f"wrote {output}")
    options.finish(model, series, None, None, save, None)
    if plot:
        options.save_figure(fp.plot.decomposition(model, chosen[:8]), plot)
    if spectrum:
        options.save_figure(fp.plot.spectrum(found), spectrum)
