"""Times a fit through each kind of input, and in fresh processes: `make bench K=interface`."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import dask.array
import dask_ml.decomposition
import numpy as np
import pandas as pd
import polars
import pytest
from cases import fastpca_eof, xeofs_eof
from races import Race, run
from sklearn import datasets
from sklearn.decomposition import PCA as SklearnPCA
from sklearn.feature_extraction.image import extract_patches_2d

import fastpca as fp
from fastpca.synthetic import power_law, sea_surface

K = 5
SHAPES = [(400, 12), (60000, 45), (9000, 2300), (170, 31000)]
FIELDS = [(120, 18, 36), (730, 120, 240)]
ROOT = Path(__file__).parent.parent
FOLDER = tempfile.TemporaryDirectory()
CONTAINERS = {
    "array": lambda X: X,
    "float32": lambda X: X.astype("float32"),
    "int16": lambda X: (100 * X).astype("int16"),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": polars.DataFrame,
    "Dask": lambda X: dask.array.from_array(X, (max(len(X) // 4, X.shape[1]), -1)),
}


def scores_by(kind, X):
    model = kind(K, random_state=0)
    np.asarray(model.fit_transform(X))
    return np.asarray(model.explained_variance_)


def in_container(name, shape):
    return (CONTAINERS[name](power_law(*shape, "float64")),)


def table_race(name, shape):
    peer = dask_ml.decomposition.PCA if name == "Dask" else SklearnPCA
    runners = {"fastpca": fp.PCA, peer.__module__.partition(".")[0]: peer}
    return Race(
        partial(in_container, name, shape),
        {label: partial(scores_by, kind) for label, kind in runners.items()},
    )


def field_race(shape, is_lazy):
    def make():
        field = sea_surface(*shape)[0]
        return field.chunk(time=120) if is_lazy else field, K

    return Race(make, {"fastpca": fastpca_eof, "xeofs": xeofs_eof})


def python(*words):
    def runner(path):
        paths = os.pathsep.join([str(ROOT), str(ROOT / "kernels")])
        subprocess.run(
            [sys.executable, *(word.format(path.name) for word in words)],
            cwd=path.parent,
            env=os.environ | {"PYTHONPATH": paths},
            check=True,
            capture_output=True,
        )

    return runner


def saved(suffix, shape):
    path = Path(FOLDER.name, f"data.{suffix}")
    if suffix == "nc":
        sea_surface(*shape)[0].to_netcdf(path)
    elif suffix == "csv":
        frame = CONTAINERS["pandas"](power_law(*shape, "float64"))
        frame.to_csv(path, index=False, float_format="%.6f")
    else:
        np.save(path, power_law(*shape, "float64"))
    return (path,)


def patches(side, count):
    image = datasets.load_sample_image("china.jpg")
    return extract_patches_2d(image, (side, side), max_patches=count, random_state=0)


REAL = {
    "digits": lambda: datasets.load_digits().data,
    "breast cancer": lambda: datasets.load_breast_cancer().data,
    "30000 patches of 24 x 24": lambda: patches(24, 30000),
    "900 patches of 150 x 150": lambda: patches(150, 900),
}


def real_race(make):
    def as_table():
        values = make()
        return (values.reshape(len(values), -1).astype(float),)

    kinds = {"fastpca": fp.PCA, "scikit-learn": SklearnPCA}
    return Race(as_table, {name: partial(scores_by, kind) for name, kind in kinds.items()})


SKLEARN = "from sklearn.decomposition import PCA; "
COLD = {
    "npy": {
        "fastpca": python("-c", "import numpy, fastpca; fastpca.PCA(5).fit(numpy.load('{}'))"),
        "scikit-learn": python("-c", SKLEARN + "import numpy; PCA(5).fit(numpy.load('{}'))"),
    },
    "csv": {
        "fastpca": python("-m", "fastpca", "pca", "{}", "--components", "5", "--overwrite"),
        "scikit-learn": python(
            "-c",
            SKLEARN + "import pandas as pd; model = PCA(5); "
            "pd.DataFrame(model.fit_transform(pd.read_csv('{}'))).to_csv('scores.csv'); "
            "pd.DataFrame(model.components_.T).to_csv('loadings.csv')",
        ),
    },
    "nc": {
        "fastpca": python("-m", "fastpca", "eof", "{}", "--modes", "5"),
        "xeofs": python(
            "-c",
            "import xarray, xeofs; "
            "xeofs.single.EOF(5, use_coslat=True).fit(xarray.open_dataarray('{}'), 'time')",
        ),
    },
}
RACES = {
    **{f"real: {name}": real_race(make) for name, make in REAL.items()},
    **{f"{name} {shape}": table_race(name, shape) for shape in SHAPES for name in CONTAINERS},
    **{
        f"{'lazy ' * is_lazy}xarray {shape}": field_race(shape, is_lazy)
        for shape in FIELDS
        for is_lazy in (False, True)
    },
    **{
        f"cold, {suffix} {shape}": Race(partial(saved, suffix, shape), runners)
        for suffix, runners in COLD.items()
        for shape in (FIELDS if suffix == "nc" else SHAPES)
    },
}


@pytest.mark.parametrize("name", RACES)
def test_interface(results, name):
    results[name] = run(RACES[name])
    assert results[name]["fastpca"][0] > 0
