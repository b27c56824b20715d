"""`python -m calibration.table`: writes the stored rates into the manual's table."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from calibration.simulation import OUTPUT_DIRECTORY, find_studies

MANUAL_PAGE = Path(__file__).parents[1] / "docs" / "calibration.md"
# Upper limits of n_features / n_samples.
SHAPE_CLASSES = {"Tall": 0.3, "Square": 2.0, "Wide": np.inf}
# A design with more refusals than this for each answer counts as refused.
MAX_REFUSAL_RATIO = 4


def format_rates(measurements: pd.DataFrame) -> str:
    """The range of the rates in percent, in bold if one is outside its required range."""
    if measurements.empty:
        return ""
    is_answered = measurements["refusal_count"] <= MAX_REFUSAL_RATIO * measurements["answer_count"]
    rates = measurements["rate"][is_answered]
    if rates.empty:
        return "refused"
    text = " to ".join(dict.fromkeys(f"{100 * rate:.0f}" for rate in (rates.min(), rates.max())))
    return text if measurements["is_calibrated"].all() else f"**{text}**"


def format_table(measurements: pd.DataFrame) -> str:
    ratios = measurements["design.n_features"] / measurements["design.n_samples"]
    shapes = pd.cut(ratios, [0, *SHAPE_CLASSES.values()], labels=list(SHAPE_CLASSES))
    header = ["Procedure", "Required (%)", *SHAPE_CLASSES, "Designs", "Refused (%)"]
    rows = [header, ["---"] * len(header)]
    keys = ["procedure", "criterion.measure", "criterion.lower", "criterion.upper"]
    for (procedure, measure, lower, upper), group in measurements.groupby(keys, sort=False):
        refusal_count = group["refusal_count"].sum()
        refusal_rate = refusal_count / (refusal_count + group["answer_count"].sum())
        row = [
            procedure,
            f"{measure} {100 * lower:g} to {100 * upper:g}",
            *(format_rates(group[shapes[group.index] == shape]) for shape in SHAPE_CLASSES),
            str(len(group)),
            f"{100 * refusal_rate:.0f}",
        ]
        rows.append(row)
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def main(directory: Path) -> None:
    frames = [pd.read_csv(directory / f"{study.name}.csv") for study in find_studies()]
    table = format_table(pd.concat(frames, ignore_index=True))
    pattern = re.compile(r"^\| Procedure \|.*\n(\|.*\n)*", re.MULTILINE)
    page = MANUAL_PAGE.read_text(encoding="utf-8")
    MANUAL_PAGE.write_text(pattern.sub(lambda _: table, page), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else OUTPUT_DIRECTORY)
