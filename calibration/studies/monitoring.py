"""False alarms and power of outlier cut-offs and control limits."""

import numpy as np

import fastpca as fp
from calibration.designs import (
    NOISES,
    SHAPES,
    Design,
    Matrix,
    build_grid,
    build_population,
    draw_sample,
)
from calibration.simulation import POWER, SIZE, Criterion, Study

N_COMPONENTS = 3
NEW_SAMPLE_COUNT = 200
# At the default level, each of a chart's two limits is exceeded by 1% of the samples.
ALARM_RATE = Criterion("size", 0.0, 0.03)
OUTLIER_FRACTION = 0.1
OUTLIER_SIZE = 2.0  # the length of a displacement, over the root of the total noise variance

DESIGNS = [
    *build_grid(SHAPES, NOISES),
    *build_grid(SHAPES[1::2], ["gaussian"], ["close", "absent"]),
    *build_grid(SHAPES, ["gaussian"], autocorrelations=[0.6]),
]


def draw_new_samples(design: Design, rng: np.random.Generator) -> Matrix:
    batch_count = max(NEW_SAMPLE_COUNT // design.n_samples, 1)
    return np.vstack([draw_sample(design, rng) for _ in range(batch_count)])


def measure_false_alarms(design: Design, rng: np.random.Generator) -> dict[str, float]:
    X, new = draw_sample(design, rng), draw_new_samples(design, rng)
    model = fp.PCA(N_COMPONENTS).fit(X)
    standardized = fp.PCA(N_COMPONENTS, standardize=True).fit(X)
    robust = fp.RobustPCA(N_COMPONENTS).fit(X)
    chart = fp.control_chart(model, X, new, level=0.95)
    p_values = fp.outlier_statistics(fp.PCA().fit(X), X).d4_p_value
    return {
        "`outliers`: either cut-off, `PCA`": 1 - fp.outliers(model, X).regular.mean(),
        "`outliers`: either cut-off, `RobustPCA`": 1 - fp.outliers(robust, X).regular.mean(),
        "`outlier_statistics`: d4": (p_values < 0.05).mean(),
        "`control_chart`: T² of new samples, at 95%": (chart.t2 > chart.t2_limit).mean(),
        "`control_chart`: SPE of new samples, at 95%": (chart.spe > chart.spe_limit).mean(),
        "`control_chart`: alarms of new samples, correlations": (
            fp.control_chart(standardized, X, new).alarms.mean()
        ),
        "`control_chart`: alarms of fitted samples": fp.control_chart(model, X).alarms.mean(),
    }


def measure_detections(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """A tenth of the samples are displaced together, in a direction outside the modes."""
    X, new = draw_sample(design, rng), draw_sample(design, rng)
    population = build_population(design)
    basis = np.linalg.qr(np.c_[population.loadings.T, rng.standard_normal(design.n_features)])[0]
    displacement = OUTLIER_SIZE * np.sqrt(population.noise_variances.sum()) * basis[:, -1]
    chart = fp.control_chart(fp.PCA(N_COMPONENTS).fit(X), X, new + displacement)
    outlier_count = round(OUTLIER_FRACTION * len(X))
    X[:outlier_count] += displacement
    is_regular = fp.outliers(fp.RobustPCA(N_COMPONENTS).fit(X), X).regular
    return {
        "`outliers`: a cluster, `RobustPCA`": 1 - is_regular[:outlier_count].mean(),
        "`control_chart`: a shift": chart.alarms.mean(),
    }


STUDIES = [
    Study(
        "monitoring_size",
        measure_false_alarms,
        {
            "`outliers`: either cut-off, `PCA`": SIZE,
            "`outliers`: either cut-off, `RobustPCA`": SIZE,
            "`outlier_statistics`: d4": SIZE,
            "`control_chart`: T² of new samples, at 95%": SIZE,
            "`control_chart`: SPE of new samples, at 95%": SIZE,
            "`control_chart`: alarms of new samples, correlations": ALARM_RATE,
            "`control_chart`: alarms of fitted samples": ALARM_RATE,
        },
        DESIGNS,
        [Design(200, 20, "elliptical"), Design(80, 400)],
        trial_count=60,
        quick_trial_count=50,
    ),
    Study(
        "monitoring_power",
        measure_detections,
        {"`outliers`: a cluster, `RobustPCA`": POWER, "`control_chart`: a shift": POWER},
        build_grid(SHAPES, ["gaussian", "counts"]),
        [Design(200, 20)],
        trial_count=50,
        quick_trial_count=50,
    ),
]
