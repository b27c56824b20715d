"""What the page says of each step: its findings first, then the evidence."""

import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastpca import plot
from fastpca.exceptions import format_count
from fastpca.inference.interpretation import correlations_of
from fastpca.inputs.roles import format_names
from fastpca.plot.samples import names_of
from fastpca.reporting import dependencies, markup
from fastpca.reporting.loading_tables import build_loading_tables
from fastpca.reporting.markup import Markup, format_percent, picture, table, tag, words
from fastpca.reporting.study import MIN_BOOTSTRAP_ROWS, Study, scale_warning

MOST_ROWS = 60
SKEWED, AGREES = 1.0, 0.9
MIN_INCOMPARABLE_SCALE_RATIO = 10  # of standard deviations: an order of magnitude
MAX_AXIS_RATIO = 5  # of the standard deviations of two scores that are drawn to one scale


class Section(NamedTuple):
    title: str
    findings: list[str]
    evidence: list[Markup]


def _matrix(standardize: bool) -> str:
    return "correlation" if standardize else "covariance"


def _figures(*pictures: Markup) -> Markup:
    return tag("div", *pictures, class_="figures")


def _first(frame: pd.DataFrame, interest: Any, caption: str) -> tuple[pd.DataFrame, str]:
    """The most interesting rows of a long table, in their order."""
    if len(frame) <= MOST_ROWS:
        return frame, caption
    chosen = np.sort(np.argsort(-np.asarray(interest), kind="stable")[:MOST_ROWS])
    return frame.iloc[chosen], f"{caption} These {MOST_ROWS} of {len(frame)} stand out most."


def _describe_dependencies(data: pd.DataFrame) -> list[str]:
    if not dependencies.can_find_dependencies(data.shape):
        return [
            f"With {len(data)} rows of {data.shape[1]} variables, no check was made for variables "
            "that are functions of others."
        ]
    relations = dependencies.find_dependencies(data)
    if not relations:
        return ["No variable is nearly a linear function of the others."]
    findings = [
        f"{variable} is {'' if r_squared > 1 - 1e-7 else 'almost '}exactly a linear function of "
        f"{format_names(predictors, 10)} (R² {format_percent(r_squared)})."
        for variable, predictors, r_squared in relations[: dependencies.MAX_DEPENDENCY_COUNT]
    ]
    if len(relations) > len(findings):
        return [*findings, "There are more such dependencies: the variables are highly redundant."]
    names = format_names([relation.variable for relation in relations])
    findings[-1] += (
        " Such a variable counts the same information twice, so consider leaving out "
        f"{names} (exclude=, or --exclude in the command)."
    )
    return findings


def diagnosis(study: Study) -> Section:
    found, gaps, rows = study.diagnosis, study.model.gaps_, study.outliers
    findings = ["No value is missing." if gaps is None else f"The table has {gaps}."]
    findings += [
        f"The gaps in {name} go with the values of {other}, so they are not random."
        for name, other in study.systematic_gaps[:5]
    ]
    skewed = list(found.index[found.skewness.abs() > SKEWED])
    findings.append(
        f"Skewed, and perhaps better on a log scale: {format_names(skewed, 10)}."
        if skewed
        else "No variable is strongly skewed."
    )
    findings.append(scale_warning(found.sd) or "The variables have similar spreads.")
    findings += _describe_dependencies(study.data)
    worst = np.argsort(-rows._sizes, kind="stable")[: int((rows._sizes > 1).sum())]
    findings.append(
        f"{len(worst)} of {len(study.data)} rows "
        f"{'is an outlier' if len(worst) == 1 else 'are outliers'} of a robust fit: "
        f"{format_names(names_of(rows._axis, worst[:10]))}{' and others' * (len(worst) > 10)}."
        if len(worst)
        else "A robust fit finds no outlying row."
    )
    shown, caption = _first(
        found,
        found.skewness.abs() + (found.missing > 0) + (found.sd == found.sd.max()) * 9,
        f"The variables. Extreme values lie {study.extreme:.1f} robust standard deviations from "
        "the median.",
    )
    shown = shown.assign(distribution=[study.histogram(name) for name in shown.index])
    formats = {"missing": "d", "extreme": "d", "skewness": "z.2f", "distribution": markup.histogram}
    text = (
        "Distances along and from the components of a robust fit to the standardised variables. "
        "Rows beyond a dashed line are outliers."
    )
    return Section(
        "Diagnosis",
        findings,
        [table(shown, caption, formats), picture(plot.outlier_map(rows), text)],
    )


def _leading(model: Any, mode: int, most: int = 4) -> str:
    """The variables that make up a component, with their signs."""
    loadings = model.components_[mode]
    order = np.argsort(-abs(loadings), kind="stable")
    order = order[abs(loadings[order]) >= abs(loadings[order[0]]) / 2]
    names = names_of(model._columns, order)
    return format_names(
        [f"{name} ({'+-'[int(loadings[i] < 0)]})" for i, name in zip(order, names, strict=True)],
        most,
    )


def _has_unlike_scales(study: Study) -> bool:
    stds = study.diagnosis.sd
    return bool(stds.max() >= MIN_INCOMPARABLE_SCALE_RATIO * stds.min())


def scaling(study: Study) -> Section:
    count = min(max(study.count, 3), *(each.n_components_ for each in study.fits.values()))
    frame = pd.DataFrame(index=[f"PC{i + 1}" for i in range(count)])
    for flag, model in study.fits.items():
        frame[f"{_matrix(flag)}: share"] = model.explained_variance_ratio_[:count]
        frame[f"{_matrix(flag)}: made of"] = [_leading(model, mode) for mode in range(count)]
    findings = [f"This report analyses the {_matrix(study.standardize)} matrix."]
    stds = study.diagnosis.sd
    if _has_unlike_scales(study):
        findings.append(
            f"The correlation matrix is recommended, because the standard deviations range from "
            f"{markup.number(stds.min())} ({stds.idxmin()}) to {markup.number(stds.max())} "
            f"({stds.idxmax()})."
        )
        if not study.standardize:
            findings.append(
                "The components below mostly reflect those scales. Unless the variables share a "
                "unit and their sizes matter, run the report again with standardize=True, or "
                "--standardize in the command."
            )
    elif not study.standardize and scale_warning(stds):
        findings.append(
            "Its first components may reflect the units more than the joint structure. Unless "
            "the variables share a unit and their sizes matter, standardise them."
        )
    formats = {name: ".1%" if name.endswith("share") else words for name in frame}
    caption = "Covariances weigh variables by their variance, and correlations weigh all alike."
    return Section("Covariance or correlation", findings, [table(frame, caption, formats)])


def how_many(study: Study) -> Section:
    rules, held = study.rules.copy(), study.own.explained_variance_ratio_[: study.count].sum()
    rules["note"] = rules.note.str.replace("it needs X", "it is slow on so many rows")
    counts = rules.n_components.dropna()
    source = "as asked" if study.n_components is not None else "as recommended"
    if study.n_components is None and study.count != study.null.n_components:
        source = f"although the recommended number is {study.null.n_components}"
    findings = [
        f"The report interprets {format_count(study.count, 'component')} ({held:.1%} of the "
        f"variance), {source}.",
        f"The rules keep from {counts.min()} to {counts.max()}, and {counts.median():g} at the "
        "median.",
    ]
    rules = rules.rename(columns={"n_components": "components"})
    scree = plot.scree(study.own, null=study.null)
    scree.set_layout_engine(None)  # which would draw it twice
    scree.subplots_adjust(0.14, 0.13, 0.89, 0.95)
    evidence = _figures(
        picture(scree, "The variances, beside those of noise."),
        table(rules, "No rule is right for every purpose.", {"components": "d", "note": words}),
    )
    return Section("How many components", findings, [evidence])


def _build_loadings(study: Study, names: list[str]) -> tuple[list[str], list[Markup]]:
    """Findings on the intervals of the loadings, and their tables."""
    values, estimate = study.own.components_[: len(names)].T, study.loading_estimate
    lower, upper = np.full((2, *values.shape), np.nan)
    caption = "The loadings."
    if estimate is None:
        is_short = len(study.data) < MIN_BOOTSTRAP_ROWS
        reason = "has too few rows" if is_short else "is large: fp.bootstrap computes them"
        findings = [f"The loadings have no intervals here, as the table {reason}."]
    else:
        lower, upper = (np.asarray(limits).T for limits in estimate.interval())
        # The two fits can differ in sign where the largest loadings of a component tie.
        is_flipped = np.vecdot(np.asarray(estimate.estimate), values.T) < 0
        lower, upper = np.where(is_flipped, [-upper, -lower], [lower, upper])
        reasons = np.array(estimate.reasons, object)
        findings = [
            f"No intervals for {format_names(list(np.compress(reasons == reason, names)))}: "
            f"{reason}. Such loadings may not recur in another sample."
            for reason in dict.fromkeys(filter(None, reasons))
        ]
    if not np.isnan(lower).all():
        caption = (
            "The loadings, with 95% confidence intervals for those of the population. Where an "
            "interval contains 0, the sign is uncertain."
        )
        if study.model.gaps_ is not None and not study.model.gaps_.method.startswith("drop"):
            caption += " The intervals take the filled values as data."
    positions = pd.DataFrame({"position": np.arange(len(values))})
    positions, caption = _first(positions, abs(values).max(axis=1), caption)
    shown = positions.position.to_numpy()
    loadings = pd.DataFrame(values[shown], study.data.columns[shown], names)
    return findings, build_loading_tables(loadings, lower[shown], upper[shown], caption)


def _draw_scores(study: Study) -> Markup:
    model, caption = study.own, "The scores of the rows."
    first, second = model.explained_variance_[:2]
    if first > MAX_AXIS_RATIO**2 * second > 0:
        model = copy.copy(model).set_params(whiten=True)
        caption = "The scores of the rows, each over its standard deviation, as PC2 is far smaller."
    groups = study.roles.groups
    if groups is not None:
        caption += (
            f" Colours show {groups.name}. Each ellipse would hold 95% of its group's "
            "rows if their scores were normal: it shows the group's spread, not the uncertainty "
            "of its mean."
        )
    figure = plot.scores(model, study.data, groups=study.groups, ellipses=groups is not None)
    return picture(figure, caption)


def structure(study: Study) -> Section:
    model, X, count = study.own, study.data, study.count
    scores, names = model.transform(X.to_numpy()), [f"PC{i + 1}" for i in range(count)]
    findings = [
        f"{name} ({model.explained_variance_ratio_[i]:.1%}) is made of {_leading(model, i)}. It is "
        f"highest in row {X.index[scores[:, i].argmax()]}, and lowest in row "
        f"{X.index[scores[:, i].argmin()]}."
        for i, name in enumerate(names[:10])
    ]
    frame = pd.DataFrame(correlations_of(model)[:count].T, X.columns, names)
    frame["explained"] = (frame**2).sum(axis=1)
    text = "The correlation of each variable with each score."
    interval_findings, loading_tables = _build_loadings(study, names)
    findings += interval_findings
    evidence = [
        *loading_tables,
        table(*_first(frame, frame.explained, text), {"explained": ".0%"}, markup.correlation),
        _figures(
            _draw_scores(study),
            picture(plot.correlation_circle(model), "Variables near the circle lie in this plane."),
        ),
    ]
    return Section("Loadings and scores", findings, evidence)


def _conjugate(names: pd.Index, verb: str) -> str:
    return f"{format_names(list(names))} {verb}{'s' * (len(names) == 1)}"


def _verdict(frame: pd.DataFrame, change: str, advice: str) -> str:
    is_same = frame.correlation >= AGREES
    lost, moved = frame.index[~is_same], frame.index[is_same & (frame.closest != frame.index)]
    if len(lost):
        persistence_note = f" {_conjugate(frame.index[is_same], 'persist')}." * bool(is_same.any())
        return f"{_conjugate(lost, 'change')} {change}: {advice}.{persistence_note}"
    subject = "The components persist" if len(frame) > 1 else "The component persists"
    return f"{subject} {change}{', in another order' * bool(len(moved))}."


def robustness(study: Study) -> Section:
    other = f"on the {_matrix(not study.standardize)} matrix"
    both = "report both analyses"
    checks = [
        (study.under_scaling, other, "prefer correlations" if _has_unlike_scales(study) else both),
        (study.without_outliers, "without the outliers", both),
    ]
    formats = {"share": ".1%", "its share": ".1%", "closest": "s", "correlation": ".3f"}
    return Section(
        "Do the conclusions hold?",
        [
            "There are no outliers to remove." if frame is None else _verdict(frame, change, advice)
            for frame, change, advice in checks
        ],
        [
            table(
                frame,
                f"The closest component {change}. Scores that correlate by {AGREES} count as the "
                "same.",
                formats,
            )
            for frame, change, _ in checks
            if frame is not None
        ],
    )


STEPS = (diagnosis, scaling, how_many, structure, robustness)
