import numpy as np
import pandas as pd

from calibration.table import format_table


def test_table_groups_rates_by_shape_and_marks_failures():
    measurements = pd.DataFrame(
        {
            "procedure": "test",
            "criterion.measure": "size",
            "criterion.lower": 0.03,
            "criterion.upper": 0.07,
            "design.n_samples": 100,
            "design.n_features": [5, 20, 100, 900],
            "rate": [0.04, 0.06, 0.2, np.nan],
            "answer_count": [400, 400, 400, 0],
            "refusal_count": [0, 0, 0, 400],
            "is_calibrated": [True, True, False, True],
        }
    )
    row = format_table(measurements).splitlines()[-1]
    assert row == "| test | size 3 to 7 | 4 to 6 | **20** | refused | 4 | 25 |"
