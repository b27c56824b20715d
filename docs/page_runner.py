"""Run the examples of a manual page. The tests check their output, and Sphinx shows their figures.

The ``python`` blocks of a page run in order, in one namespace. A ``text`` block directly after a
``python`` or ``sh`` block is its expected output. An ``sh`` block runs only if it has one, and then
holds one ``fastpca`` command. The comment ``<!-- figure NAME.png: Caption -->`` marks where the
built manual shows a file that the examples write.
"""

import contextlib
import io
import math
import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fastpca.cli import main
from fastpca.synthetic import sea_surface

REPOSITORY = Path(__file__).resolve().parent.parent
FIGURE_MARKER = re.compile(r"^<!-- figure (?P<file_name>\S+\.png): (?P<caption>.+) -->$", re.M)
# By page: the file name in its examples, and the real file's path under FASTPCA_TEST_DATA.
EXTERNAL_DATA = {"el-nino.md": ("pacific.nc", "data/climate/pacific_ssta_2deg_1970-2003.nc")}
# Summaries print six digits, of which float32 data do not determine the last on every BLAS.
RELATIVE_TOLERANCE = 2e-5

_EXAMPLE = re.compile(
    r"```(?P<language>python|sh)\n(?P<source>.*?)```(?:\s*```text\n(?P<output>.*?)```)?", re.S
)
_DECIMAL = re.compile(r"(-?\d+\.\d+)")
_MACHINE_DEPENDENT = re.compile(r"\d+ pass\w* in \w+, largest residual \S+|fitted in \S+ s")


@dataclass(frozen=True)
class Example:
    """One code block, and the output that the page shows for it."""

    language: str
    source: str
    line_number: int
    expected_output: str | None


def parse_examples(page: Path) -> list[Example]:
    """Return the runnable blocks of `page`, in order."""
    text = page.read_text(encoding="utf-8")
    return [
        Example(
            language=match["language"],
            source=match["source"],
            line_number=text.count("\n", 0, match.start("source")) + 1,
            expected_output=match["output"],
        )
        for match in _EXAMPLE.finditer(text)
        if match["language"] == "python" or match["output"] is not None
    ]


def write_input_files(page: Path, directory: Path) -> bool:
    """Write the files that the examples of `page` read.

    Returns False if synthetic data replace a file of `EXTERNAL_DATA` that is not available. The
    examples then run, but their output and figures are not those that the page describes.
    """
    times = pd.date_range("1996", periods=48, freq="MS")
    field = sea_surface(48, 19, 18)[0].assign_coords(time=times)
    field.to_netcdf(directory / "sst.nc")
    shutil.copy(REPOSITORY / "tests/data/USArrests.csv", directory / "arrests.csv")
    if page.name not in EXTERNAL_DATA:
        return True
    file_name, relative_path = EXTERNAL_DATA[page.name]
    data_directory = os.environ.get("FASTPCA_TEST_DATA")
    if data_directory and Path(data_directory, relative_path).exists():
        shutil.copy(Path(data_directory, relative_path), directory / file_name)
        return True
    field.to_netcdf(directory / file_name)
    return False


def _run_example(example: Example, page: Path, namespace: dict[str, Any]) -> None:
    if example.language == "python":
        # The leading newlines make tracebacks give the line numbers of the page.
        exec(compile("\n" * (example.line_number - 1) + example.source, page, "exec"), namespace)
        return
    program, *arguments = shlex.split(example.source.replace("\\\n", ""))
    if program != "fastpca":
        raise ValueError(f"{page}:{example.line_number}: expected fastpca, got {program!r}.")
    try:
        main(arguments)
    except SystemExit as exit_request:
        if exit_request.code:
            raise RuntimeError(
                f"{page}:{example.line_number}: exit status {exit_request.code}."
            ) from None


def run_page(page: Path, directory: Path) -> tuple[dict[Example, str], dict[str, Any]]:
    """Run the examples of `page` in `directory`; return their output and their variables."""
    outputs: dict[Example, str] = {}
    namespace: dict[str, Any] = {}
    for example in parse_examples(page):
        with contextlib.chdir(directory), contextlib.redirect_stdout(io.StringIO()) as stdout:
            _run_example(example, page, namespace)
        outputs[example] = stdout.getvalue()
    return outputs, namespace


def is_same_output(actual: str, expected: str) -> bool:
    """Compare two outputs, ignoring spacing, timings, solver diagnostics and rounding errors."""
    actual_parts, expected_parts = (
        _DECIMAL.split(_MACHINE_DEPENDENT.sub("", text)) for text in (actual, expected)
    )
    actual_words = [part.split() for part in actual_parts[::2]]
    expected_words = [part.split() for part in expected_parts[::2]]
    number_pairs = zip(actual_parts[1::2], expected_parts[1::2], strict=True)
    return actual_words == expected_words and all(
        math.isclose(float(actual_number), float(expected_number), rel_tol=RELATIVE_TOLERANCE)
        for actual_number, expected_number in number_pairs
    )
