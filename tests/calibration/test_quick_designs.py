"""The seeded part of the calibration suite; `make calibration` runs all of it."""

import pytest

from calibration.simulation import find_studies, measure_design

CASES = [
    pytest.param(study, design, id=f"{study.name}-{design}")
    for study in find_studies()
    for design in study.quick_designs
]


@pytest.mark.parametrize(("study", "design"), CASES)
def test_rates_are_in_the_required_range(study, design):
    measurements = measure_design(study, design, study.quick_trial_count)
    assert any(measurement.answer_count for measurement in measurements)
    assert [str(entry) for entry in measurements if not entry.is_calibrated] == []
