"""Every solver, backend and installed peer, timed on one matrix."""

import json
import platform
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse.linalg import ArpackError
from threadpoolctl import threadpool_info

from fastpca import backends, settings
from fastpca.backends import gpu_health, resources
from fastpca.backends.devices import is_sparse, stored_count, to_host
from fastpca.comparing import peers
from fastpca.comparing.timing import best_time, peak_memory
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.counts import check_integer
from fastpca.inputs.tables import to_table
from fastpca.models.pca import PCA
from fastpca.models.spans import require_real
from fastpca.solvers.planner import SOLVERS
from fastpca.storage.atomic import PathLike, replacing

Method = Callable[[Any, int], np.ndarray]
OURS = "fastpca"
MOST_FLOPS = 5e10  # of a dense factorisation that is tried without being asked for
ZERO = 1e-20  # of the first variance


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` measured.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each method: `seconds`; their `ratio` to those of fastpca's defaults; the largest
        relative `error` of a variance; `memory_mb` added on the host; and a `note`, which names the
        solver that ran, or says why the method did not.
    data, machine : dict
    """

    table: pd.DataFrame
    data: dict[str, Any]
    machine: dict[str, Any]

    def _title(self) -> str:
        return "{n_components} components of {samples} x {features} {kind}".format(**self.data)

    def summary(self) -> str:
        """Return the table as text.

        Returns
        -------
        str
            A title and one line for each method.
        """
        formats = {"seconds": "#.3g", "ratio": ".2f", "error": ".0e", "memory_mb": ".1f"}
        width = max(map(len, self.table.index))
        lines = [" " * width + "".join(f"{name:>11}" for name in formats)]
        for name, row in self.table.iterrows():
            cells = (
                "" if np.isnan(row[key]) else format(row[key], formats[key]) for key in formats
            )
            lines.append(
                f"{name:<{width}}{''.join(f'{x:>11}' for x in cells)}  {row.note}".rstrip()
            )
        return "\n".join([f"{self._title()}, on {self.machine['threads']} threads", *lines])

    __repr__ = summary

    def to_json(self, path: PathLike) -> None:
        """Write the measurements, the shape of the data and the library versions as JSON.

        Parameters
        ----------
        path : str or path-like
            Output path.
        """
        rows = self.table.reset_index().astype(object)
        rows = rows.where(rows.notna() & (rows != np.inf), None).to_dict("records")
        with replacing(path) as draft:
            whole = {"data": self.data, "machine": self.machine, "methods": rows}
            draft.write_text(json.dumps(whole, indent=2), encoding="utf-8")

    def plot(self) -> Any:
        """Plot the time of each method against its error.

        Returns
        -------
        matplotlib.figure.Figure
            The figure. No window is opened.
        """
        from fastpca.plot.race import time_against_error

        ran = self.table[np.isfinite(self.table.error)]
        is_ours = np.array([name.startswith(OURS) for name in ran.index])
        return time_against_error(ran.seconds, ran.error, list(ran.index), is_ours, self._title())


def _ours(notes: dict[str, str], name: str, **options: str) -> Method:
    def method(X: Any, count: int) -> np.ndarray:
        model = PCA(count, **options).fit(X)  # type: ignore[arg-type]
        notes[name] = f"{' then '.join(model.info_.routes)} on {model.info_.backend}"
        return model.explained_variance_

    return method


def _methods(X: Any, count: int, notes: dict[str, str]) -> Iterator[tuple[str, Method, bool]]:
    """With each, whether it would take too long to try unasked."""
    size, is_dense = min(X.shape), not is_sparse(X)
    squaring = stored_count(X) * size * is_dense + size**3
    flops = {"gram": squaring / 10, "full": 4 * max(X.shape) * size**2}
    yield OURS, _ours(notes, OURS), False
    for solver in SOLVERS[1:]:
        name = f"{OURS} {solver}"
        yield name, _ours(notes, name, solver=solver), flops.get(solver, 0) > MOST_FLOPS
    absent = {"numba": backends.numba_problem(), "cupy": gpu_health.get_unavailable_reason()}
    for backend in settings.BACKENDS[1:]:
        if not absent.get(backend):
            yield (name := f"{OURS} {backend}"), _ours(notes, name, backend=backend), False
    yield "scikit-learn", peers.scikit_learn, False
    if is_dense and find_spec("xeofs"):
        yield "xeofs", peers.xeofs, False
    if count < size:
        yield "eigsh recipe", peers.arpack_recipe, False
    if is_dense:
        yield "Gram recipe", peers.gram_recipe, flops["gram"] > MOST_FLOPS


def common_matrix(X: Any, dim: Any) -> Any:
    """What every peer can take: on the host, in floats, and without a mask."""
    values = to_table(X, "X", dim).values
    require_real(values, "compare")
    values = to_host(values)
    values = values if values.dtype in (np.float32, np.float64) else values.astype(float)
    resources.require_memory(
        24.0 * stored_count(values), "The peers' copies of X", "Select a part."
    )
    if not is_sparse(values) and np.isnan(values[0]).any():
        values = values[:, ~np.isnan(values).all(axis=0)]
    if not np.isfinite(values.data if is_sparse(values) else values).all():
        raise ValueError(
            "X has gaps or infinite values, which the peers cannot take. Drop or fill those "
            "samples."
        )
    return values


def _machine() -> dict[str, Any]:
    libraries = ["numpy", "scipy", "scikit-learn", *filter(find_spec, ["numba", "xeofs"])]
    return {
        "platform": platform.platform(),
        "threads": resources.get_thread_count(),
        "blas": sorted({
            f"{each['internal_api']} {each['version']} {each.get('architecture', '')}".strip()
            for each in threadpool_info() if each["user_api"] == "blas"
        }),
        "gpu": gpu_health.describe(),
        "python": platform.python_version(),
        "versions": {name: version(name) for name in libraries},
    }  # fmt: skip


@add_shared_entries()
def compare(
    X: Any,
    n_components: int,
    *,
    methods: Sequence[str] | None = None,
    seconds: float = 1,
    dim: Any = None,
) -> Comparison:
    """Measure the time, error and memory of each solver, backend and installed peer library.

    Every method centers and decomposes the same matrix in memory. A field is flattened, without its
    masked cells and without area weights. Errors are relative to LAPACK or ARPACK in double
    precision.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        An array, a sparse matrix, a data frame or a DataArray, with no NaN outside a mask.
    n_components : int
        Number of components.
    methods : list of str or None, default=None
        Methods to run in addition to "fastpca", such as "fastpca gram" or "scikit-learn". None
        selects all except very large dense factorizations.
    seconds : float, default=1
        Approximate time for which each method is repeated. Its fastest run is reported.

    Returns
    -------
    Comparison
        Its `table` is a data frame with one row for each method and the columns `seconds`, `ratio`
        (to "fastpca"), `error`, `memory_mb` and `note`. It has the methods `summary`, `plot` and
        `to_json`.

    See Also
    --------
    config : Set the number of threads for the measurement.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((200, 9))
    >>> fp.compare(X, 2, methods=["scikit-learn"], seconds=0).table.index.tolist()
    ['fastpca', 'scikit-learn']
    """
    if not (isinstance(seconds, Real) and 0 <= float(seconds) < np.inf):
        raise ValueError(f"seconds must be a number from 0 up, not {seconds!r}.")
    values, notes = common_matrix(X, dim), dict[str, str]()
    count = check_integer(n_components, "n_components", 1, min(values.shape), "the smaller side")
    known = list(_methods(values, count, notes))
    asked = [methods] if isinstance(methods, str) else methods
    for name in asked or ():
        settings.check_choice("methods", name, tuple(each[0] for each in known))
    rows, exact = dict[str, tuple[float, float, float]](), None
    for name, method, is_slow in known:
        if asked is not None and name not in (OURS, *asked):
            continue
        rows[name] = (np.nan,) * 3
        if is_slow and asked is None:
            notes[name] = "too slow at this size, unless asked for by name"
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                found = (call := partial(method, values, count))()  # which compiles and imports
                memory, taken = peak_memory(call), best_time(call, seconds)[0]
        except (
            ValueError,
            TypeError,
            RuntimeError,
            MemoryError,
            ImportError,
            ArpackError,
        ) as error:
            if name == OURS:
                raise
            notes[name] = f"failed: {' '.join(str(error).split())}"
            continue
        exact = peers.exact_variances(values, count) if exact is None else exact
        is_real = exact > ZERO * exact[0]
        apart = np.nan_to_num(abs(found[is_real] / exact[is_real] - 1), nan=np.inf)
        rows[name] = taken, float(apart.max()), memory / 1e6
    table = pd.DataFrame.from_dict(rows, "index", columns=["seconds", "error", "memory_mb"])
    table.insert(1, "ratio", table.seconds / table.seconds[OURS])
    table["note"] = [notes.get(name, "") for name in rows]
    kind = "sparse " * is_sparse(values) + str(values.dtype)
    data = dict(zip(("samples", "features"), map(int, values.shape), strict=True))
    return Comparison(
        table.rename_axis("method"), data | {"kind": kind, "n_components": count}, _machine()
    )
