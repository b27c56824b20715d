"""Expected values from R, from the book and from the eofs package."""

import json

import numpy as np
import pandas as pd
import xarray as xr
from support import HERE, outside_data, signed_like


def oracle(name):
    """One of R's results, and its inputs."""
    case = json.loads((HERE / "data/r" / f"{name}.json").read_text())
    table = pd.read_csv(HERE / "data" / case["inputs"]["file"])
    return case, {key: table[columns] for key, columns in case["inputs"]["columns"].items()}


def assert_matches(case, **found):
    for name, value in found.items():
        expected = np.array(case["expected"][name])
        value = signed_like(np.asarray(value), expected) if expected.ndim == 2 else value
        assert abs(value - expected).max() <= case["rtol"] * abs(expected).max(), name


def printed(name):
    """One of the book's tables."""
    return json.loads((HERE / "data/book" / f"{name}.json").read_text())


def climate(name, **options):
    return xr.load_dataset(outside_data(f"data/climate/{name}.nc"), **options)
