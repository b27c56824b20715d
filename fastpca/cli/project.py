"""`fastpca project`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import fastpca as fp
from fastpca.cli import options
from fastpca.cli.resources import Memory, Scheduler, Workers, configure_resources
from fastpca.cli.table_options import DateFormat, add_table_options, print_notes, read_table_series
from fastpca.io.tables.formats import has_table_suffix
from fastpca.io.tables.options import TableOptions


def _read_variables(file: Path, names: Any, label: str | None, table_options: TableOptions) -> Any:
    """`names` are the model's variables. Without them, the table's own roles decide."""
    from fastpca.inputs.roles import find_columns
    from fastpca.io.tables.reader import load_table

    source = load_table(file, table_options.keep_as_text(label))
    source.frame.index += 1
    columns = None if names is None else find_columns(source.frame, list(names), "The model")
    roles = source.assign_roles(columns=columns, label=label, prefix="--", is_for_fit=False)
    print_notes([note for note in roles.notes if not note.startswith("groups:")])
    return roles.variables if columns is None else roles.variables.set_axis(list(names), axis=1)


def _write_scores(scores: Any, path: Path | None) -> None:
    from fastpca.io.tables.output import write_table

    if path is None:
        print(options.printable(scores.to_string()))
        return
    write_table(scores.rename_axis(scores.index.name or "row"), path)
    print(f"wrote {path}")


@add_table_options
def project(
    context: Context,
    model_file: Annotated[Path, Argument(help="A model from --save or fp.save.", metavar="MODEL")],
    files: Annotated[
        list[Path],
        Argument(help="netCDF files, which are joined along time, or one table.", metavar="FILES"),
    ],
    var: options.Variables = None,
    lat: options.Latitudes = None,
    lon: options.Longitudes = None,
    period: options.Period = None,
    select: options.Selection = None,
    members: options.Members = False,
    drop_duplicates: options.DropDuplicates = False,
    missing_values: options.MissingValues = None,
    ignore_valid_range: options.IgnoreValidRange = False,
    fill: Annotated[
        bool, Option("--fill", help="Where there are gaps, fit the modes to the other cells.")
    ] = False,
    normalized: Annotated[
        bool, Option("--normalized", help="In standard deviations of the fitted scores.")
    ] = False,
    reconstruct: Annotated[
        bool, Option("--reconstruct", help="Also write the field that the scores stand for.")
    ] = False,
    output: options.Output = None,
    scores_path: Annotated[
        Path | None, Option("--scores", help="Write the scores of a table to this table file.")
    ] = None,
    label: Annotated[str | None, Option(help="The column that names the rows of a table.")] = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
    date_format: DateFormat = None,
    *,
    table_options: TableOptions,
) -> None:
    """Apply a saved model to other data, and print or write their scores."""
    from fastpca.inputs.fields import CombinedAxis, FieldAxis
    from fastpca.inputs.labelling import as_fields, named_fields
    from fastpca.io.netcdf import read_fields
    from fastpca.storage import export

    options.check_outputs([model_file, *files], {"--output": output, "--scores": scores_path})
    context.with_resource(configure_resources(memory, scheduler, workers))
    if reconstruct and not output:
        raise ValueError("--reconstruct needs a file to write to. Add --output.")
    if not model_file.expanduser().is_file():
        raise FileNotFoundError(f"There is no file {model_file}. Check its name.")
    model = fp.load(model_file)
    model._require_fit()
    model = getattr(model, "x_", model)  # of two fields, the first
    if (normalized or reconstruct) and not hasattr(model, "amplitude"):
        raise ValueError(f"A {type(model).__name__} takes no --normalized or --reconstruct.")
    scaling = {"normalized": True} if normalized else {}
    ranges = options.to_ranges(lat, lon, select)
    is_table = any(map(has_table_suffix, files))
    if is_table and len(files) > 1:
        raise ValueError(f"FILES names {len(files)} files, but a table must be the only one.")
    if is_table:
        options.reject_field_options(members, drop_duplicates, missing_values, ignore_valid_range)
    names = [getattr(axis, "name", None) for _, axis in model._columns.fields]
    if is_table and not isinstance(model._columns, FieldAxis | CombinedAxis):
        if output or var or ranges or period:
            raise ValueError(
                "--output, --var and the selections do not apply to a model of a table. Write its "
                "scores with --scores."
            )
        X = _read_variables(
            files[0], getattr(model, "feature_names_in_", None), label, table_options
        )
        _write_scores(model.transform(model.fill(X) if fill else X, **scaling), scores_path)
        return
    if scores_path or label:
        raise ValueError("--scores and --label apply to a model of a table. Use --output.")
    if is_table:
        field = read_table_series(files[0], var or [], ranges, period, table_options, date_format)
    else:
        is_series = not model._columns.shape
        field = read_fields(
            files,
            var or (),
            ranges,
            period,
            usual=names,
            series=is_series,
            one_member_per_file=members,
            drop_duplicates=drop_duplicates,
            missing_values=missing_values,
            ignore_valid_range=ignore_valid_range,
        )
    if isinstance(field, list) and {each.name for each in field} == set(names):
        field.sort(key=lambda each: names.index(each.name))
    scores = model.transform(model.fill(field) if fill else field, **scaling)
    if not output:
        samples = scores if scores.ndim > 1 else scores.expand_dims("sample")
        table = samples.stack(row=samples.dims[:-1]).T.to_pandas()
        print(table.rename(columns="PC{}".format).rename_axis(columns=None).to_string())
        return
    results = [("scores", "principal components", as_fields(scores))]
    if reconstruct:
        rebuilt = named_fields(model, model.inverse_transform(scores, **scaling))
        results.append(("reconstruction", f"the data in {model.n_components_} modes", rebuilt))
    export.write(results, {"title": f"Projection on the {model._heading()[0]}"}, output)
    print(f"wrote {output}")
