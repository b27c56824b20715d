"""The options that several commands share, and the checks of their files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fastpca as fp
from fastpca import settings
from fastpca.storage.atomic import check_replaceable, check_writable, replacing
from fastpca.storage.file_types import FileType

FIGURE_TYPES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")
FIGURE_OPTIONS = ("--plot", "--scree", "--spectrum")
OUTPUT_TYPES = {"--save": FileType.MODEL, "--scores": FileType.TABLE, "--loadings": FileType.TABLE}

Files = Annotated[
    list[Path],
    Argument(help="netCDF files or zarr stores, which are joined along time.", metavar="FILES"),
]
Variables = Annotated[
    list[str] | None,
    Option("--var", help="The variable, if the files have several. Repeat it to combine fields."),
]
Modes = Annotated[
    int | None,
    Option(help="How many modes. By default 10 (3 for mca), or as many as the data have.", min=1),
]
Latitudes = Annotated[
    tuple[float, float] | None, Option(help="Keep these latitudes.", metavar="SOUTH NORTH")
]
Longitudes = Annotated[
    tuple[float, float] | None,
    Option(help="Keep these longitudes, going east.", metavar="WEST EAST"),
]
Period = Annotated[
    tuple[str, str] | None,
    Option(help="Keep these times, such as 1970 1999-06.", metavar="FIRST LAST"),
]
Selection = Annotated[
    list[str] | None,
    Option(
        help="Keep a label or a range of another coordinate: level=500, level=300:850.",
        metavar="NAME=VALUE",
    ),
]
DropDuplicates = Annotated[
    bool,
    Option("--drop-duplicates", help="Of a time that occurs more than once, keep the first."),
]
Members = Annotated[bool, Option("--members", help="Each file is one member of an ensemble.")]
MissingValues = Annotated[
    list[float] | None,
    Option(
        "--missing-value",
        help="Treat this number as missing, though the files do not declare it. May be repeated.",
    ),
]
IgnoreValidRange = Annotated[
    bool, Option("--ignore-valid-range", help="Keep values outside the files' valid range.")
]
Output = Annotated[
    Path | None, Option("--output", "-o", help="Write the results to this netCDF file.")
]
Anomalies = Annotated[
    str | None,
    Option(
        help="Remove the seasonal cycle: month, day, dayofyear, or the samples in a cycle.",
        metavar="CYCLE",
    ),
]
Detrend = Annotated[bool, Option("--detrend", help="Remove each cell's linear trend.")]
PoolMembers = Annotated[
    bool,
    Option("--pool-members", help="Fit one cycle and trend to all members, not one to each."),
]
Weights = Annotated[str, Option(help="auto (by cell area), coslat or none.")]
Standardize = Annotated[bool, Option("--standardize", help="Give every cell unit variance.")]
Missing = Annotated[
    str,
    Option(
        help="For gaps: raise, fill (from EOFs), mean, drop_features, drop_samples or pairwise."
    ),
]
Save = Annotated[Path | None, Option(help="Save the model in this file.")]
Plot = Annotated[Path | None, Option(help="Draw the leading modes in this PNG, PDF or SVG file.")]
Rotate = Annotated[
    str | None,
    Option(
        help="Rotate the modes: varimax, quartimax, promax, oblimin or quartimin.", metavar="METHOD"
    ),
]
Bootstrap = Annotated[
    int | None, Option(help="Take errors from so many resamples.", min=2, metavar="N")
]
Test = Annotated[int | None, Option(help="Test against so many surrogates.", min=2, metavar="N")]
BackendName = Annotated[str, Option(help=", ".join(settings.BACKENDS) + ".")]


def printable(text: str) -> str:
    """Names from a file must not be able to steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def check_outputs(sources: Sequence[Path], outputs: dict[str, Path | None]) -> None:
    """`outputs` are by the name of their option."""
    options_by_path: dict[str, str] = {}
    for option, path in outputs.items():
        if path is None:
            continue
        target = check_writable(path, sources)
        check_replaceable(target, OUTPUT_TYPES.get(option))
        # The usual file systems of Windows and macOS ignore case.
        if (other := options_by_path.setdefault(str(target).casefold(), option)) != option:
            raise ValueError(f"{other} and {option} name the same file. Choose two names.")
        if option in FIGURE_OPTIONS and path.suffix.lower() not in FIGURE_TYPES:
            raise ValueError(
                f"{option} must end in one of {', '.join(FIGURE_TYPES)}, not {path.name!r}."
            )


def get_mode_count(modes: int | None, default: int) -> int:
    from fastpca.inputs.counts import DefaultCount

    return DefaultCount(default) if modes is None else modes


def to_ranges(lat: Any, lon: Any, selection: list[str] | None) -> dict[str, Any]:
    ranges = {key: ends for key, ends in [("lat", lat), ("lon", lon)] if ends}
    for item in selection or []:
        name, _, value = item.partition("=")
        if not (name and value):
            raise ValueError(f"--select takes NAME=VALUE or NAME=FIRST:LAST, not {item!r}.")
        first, is_range, last = value.partition(":")
        ranges[name] = [*ranges.get(name, []), (first or None, last or None) if is_range else value]
    return ranges


def reject_field_options(*values: Any) -> None:
    """For a table, refuse the options of the netCDF reader."""
    if any(values):
        raise ValueError(
            "--members, --drop-duplicates, --missing-value and --ignore-valid-range apply to "
            "netCDF files, not to a table. Leave them out."
        )


def field_options(
    weights: str, anomalies: str | None, missing: str, backend: str, rotate: str | None = None
) -> dict[str, Any]:
    """As a model takes them, checked before any file is read."""
    from fastpca.inputs.gaps import OPTIONS
    from fastpca.inputs.seasons import CYCLES
    from fastpca.numerics.rotation import METHODS

    settings.check_choice("--rotate", "varimax" if rotate is None else rotate, METHODS)
    settings.check_choice("--weights", weights, ("auto", "coslat", "none"))
    settings.check_choice("--missing", missing, OPTIONS)
    settings.check_choice("--backend", backend, settings.BACKENDS)
    is_period = anomalies is not None and anomalies.isdecimal()
    if anomalies is not None and not is_period:
        settings.check_choice("--anomalies", anomalies, CYCLES)
    return {
        "weights": None if weights == "none" else weights,
        "anomalies": int(anomalies or 0) if is_period else anomalies,
        "missing": missing,
        "backend": backend,
    }


def finish(
    model: Any,
    data: Any,
    resamples: int | None,
    output: Path | None,
    save: Path | None,
    plot: Path | None,
) -> Any:
    """Bootstrap a model if asked, and write its files. Returns the bootstrap."""
    errors = None if resamples is None else fp.bootstrap(model, data, resamples)
    if errors is not None:
        print(errors.summary())
    if output:
        fp.to_netcdf(model, output, bootstrap=errors)
        print(f"wrote {output}")
    if save:
        fp.save(model, save)
        print(f"wrote {save}")
    if plot:
        save_figure(fp.plot.modes(model, errors=errors), plot)
    return errors


def save_figure(figure: Any, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=200)
    print(f"wrote {path}")
