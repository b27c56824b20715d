"""`python -m calibration`: runs the studies, and stores each one's rates as a CSV file."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import fastpca as fp
from calibration.designs import Design
from calibration.simulation import (
    OUTPUT_DIRECTORY,
    Measurement,
    Study,
    find_studies,
    measure_design,
)


def _measure_on_one_thread(
    study: Study, design: Design, trial_count: int, seed: int
) -> list[Measurement]:
    with fp.config(threads=1), threadpool_limits(1):
        return measure_design(study, design, trial_count, seed)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m calibration")
    parser.add_argument("--study", default="", help="text that a study's name must contain")
    parser.add_argument("--design", default="", help="text that a design's name must contain")
    parser.add_argument("--trials", type=int, help="trials for each design")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=-1)
    parser.add_argument("--output-directory", type=Path, default=OUTPUT_DIRECTORY)
    return parser.parse_args()


def main() -> int:
    arguments = _parse_arguments()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    failure_count = 0
    for study in find_studies():
        if arguments.study not in study.name:
            continue
        trial_count = arguments.trials or study.trial_count
        jobs = (
            delayed(_measure_on_one_thread)(study, design, trial_count, arguments.seed)
            for design in study.designs
            if arguments.design in str(design)
        )
        rows = []
        for measurements in Parallel(arguments.processes, return_as="generator")(jobs):
            for measurement in measurements:
                print(measurement, flush=True)
                failure_count += not measurement.is_calibrated
                rows.append(asdict(measurement) | {"is_calibrated": measurement.is_calibrated})
        if not arguments.design and not arguments.trials:
            path = arguments.output_directory / f"{study.name}.csv"
            pd.json_normalize(rows).to_csv(path, index=False)
    print(f"{failure_count} rates are outside their required range.")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
