"""Labels and parameter values, split into a kind and its parts, and built from those again.

The parts come from an untrusted file, so each builder checks what it passes to a library.
"""

import datetime
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from fastpca.backends.devices import is_on_device
from fastpca.inputs.arrays import library_of
from fastpca.inputs.counts import DefaultCount

_DATE_FIELDS = ("year", "month", "day", "hour", "minute", "second", "microsecond")
_TIME_ENCODING = ("units", "calendar")
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_BYTES_PER_LABEL = 100  # a Python object and its entry in a hash table

# pandas opens the path in a "dateutil/..." time zone, and allocates the width of a text dtype.
_TIME_ZONE = r"(?:UTC[+-][\d:]+|[+-][\d:]+|tzlocal\(\)|(?!dateutil/)\w[\w+-]*(?:/[\w+-]+)*)"
_SCALAR_DTYPE = (
    r"bool|boolean|object|str|string(?:\[\w+\])?|(?:u?int|U?Int|[fF]loat|complex)\d+"
    rf"|timedelta64\[\w+\]|datetime64\[\w+(?:, {_TIME_ZONE})?\]"
)
_INDEX_DTYPE = (
    rf"{_SCALAR_DTYPE}|period\[[\w-]+\]|interval\[(?:{_SCALAR_DTYPE}), \w+\]"
    rf"|Sparse\[(?:{_SCALAR_DTYPE}), [\w.+-]+\]"
    rf"|\w+(?:\[[a-z]+(?:, tz={_TIME_ZONE})?\])?\[pyarrow\]"
)


class UnsupportedValueError(TypeError):
    def __init__(self, description: str, hint: str = "") -> None:
        super().__init__(
            f"it holds {description}, which the file format does not support. Use numbers, text "
            f"or dates for labels and parameters{hint}"
        )


def _is_supported_dtype(dtype: str, values: np.ndarray) -> bool:
    return dtype == str(values.dtype) or re.fullmatch(_INDEX_DTYPE, dtype) is not None


def split_value(value: Any) -> tuple[str, Any]:
    """Return the kind of a value, and the arguments from which `build_value` builds it."""
    type_name = type(value).__name__
    library = type(value).__module__.partition(".")[0]
    if isinstance(value, tuple):
        return "tuple", value
    if isinstance(value, DefaultCount):
        return "default_count", [int(value)]
    if isinstance(value, range):
        return "range", (value.start, value.stop, value.step)
    if isinstance(value, dict):
        return "dict", map(list, value.items())
    if isinstance(value, np.ndarray):
        return "object_array", (value.shape, value.ravel().tolist())
    if isinstance(value, np.generic):
        return "scalar", [np.asarray(value)]
    if isinstance(value, np.random.Generator):
        if type(value.bit_generator).__name__ in _BIT_GENERATORS:
            return "generator", [value.bit_generator.state]
    elif isinstance(value, np.random.RandomState):
        return "random_state", [value.get_state()]
    elif library == "cftime":
        fields = (getattr(value, name) for name in _DATE_FIELDS)
        return "cftime", (value.calendar, value.has_year_zero, *fields)
    elif type(value) in (datetime.date, datetime.datetime):
        return type_name, [value.isoformat()]
    elif library_of(value) == "polars" and type_name == "Series":
        return "polars_series", (value.name, value.to_numpy())
    elif library == "xarray" and type_name in ("DataArray", "Dataset", "Variable", "IndexVariable"):
        return _split_xarray(value)
    elif library in ("pandas", "xarray"):
        return _split_pandas(value)
    raise UnsupportedValueError(f"a value of type {type_name}")


def _split_xarray(value: Any) -> tuple[str, Any]:
    import xarray as xr

    if isinstance(value, xr.DataArray):
        return "data_array", (value.variable, value.coords.to_dataset(), value.name)
    if isinstance(value, xr.Dataset) and value.data_vars:
        variables = {name: array.variable for name, array in value.data_vars.items()}
        return "dataset", (variables, value.coords.to_dataset())
    if isinstance(value, xr.Dataset):
        stacked = {
            dim: list(index.names)
            for dim, index in value.indexes.items()
            if dim in value.dims and index.nlevels > 1
        }
        return "coordinates", (dict(value.reset_index(list(stacked)).variables), stacked)
    data = value.data if is_on_device(value.data) else value.values
    return "variable", (value.dims, data, value.attrs, _get_time_encoding(value.encoding))


def _get_time_encoding(encoding: dict[str, Any]) -> dict[str, Any]:
    return {key: encoding[key] for key in _TIME_ENCODING if key in encoding}


def _split_pandas(value: Any) -> tuple[str, Any]:
    import pandas as pd

    if isinstance(value, pd.Series):
        return "series", (value.to_numpy(), value.index, value.name)
    if isinstance(value, pd.MultiIndex):
        return "multi_index", [value.get_level_values(level) for level in range(value.nlevels)]
    if isinstance(value, pd.CategoricalIndex):
        return "categorical_index", (value.codes, value.categories, value.ordered, value.name)
    if isinstance(value, pd.DatetimeIndex | pd.TimedeltaIndex) and value.freq is not None:
        # The name of a frequency with holidays does not determine its dates.
        is_named = pd.tseries.frequencies.to_offset(value.freqstr) == value.freq
        return "regular_index", (type(value)(value, freq=None), value.freqstr if is_named else None)
    if isinstance(value, pd.Index):
        labels = value.to_numpy()
        if not _is_supported_dtype(str(value.dtype), labels):
            hint = ", and name time zones as in 'Europe/Paris'"
            raise UnsupportedValueError(f"labels of dtype {value.dtype}", hint)
        return "index", (labels, str(value.dtype), value.name)
    if isinstance(value, pd.Timestamp):
        return "timestamp", [value.isoformat()]
    if isinstance(value, pd.Period):
        return "period", (value.ordinal, value.freqstr)
    if isinstance(value, pd.Interval):
        return "interval", (value.left, value.right, value.closed)
    raise UnsupportedValueError(f"a value of type {type(value).__name__}")


def _require_type(value: Any, expected_type: Any) -> Any:
    if not isinstance(value, expected_type):
        raise TypeError(f"expected {expected_type}, not a {type(value).__name__}")
    return value


def _build_object_array(shape: tuple[int, ...], items: list[Any]) -> np.ndarray:
    return np.fromiter(_require_type(items, list), object, len(items)).reshape(shape)


def _check_generator_state(state: dict[str, Any]) -> None:
    """NumPy uses these positions as indices into C arrays without checking them."""
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("the position of a random generator is out of range")


def _build_generator(state: dict[str, Any]) -> np.random.Generator:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"unknown bit generator {state['bit_generator']!r}")
    _check_generator_state(state)
    bit_generator = getattr(np.random, state["bit_generator"])()
    bit_generator.state = state
    return np.random.Generator(bit_generator)


def _build_random_state(state: Any) -> np.random.RandomState:
    if isinstance(state, dict):  # any bit generator but MT19937
        random_state = np.random.RandomState(_build_generator(state).bit_generator)
    else:
        _check_generator_state({"state": {"pos": state[2]}})
        random_state = np.random.RandomState()
    random_state.set_state(state)
    return random_state


@cache
def _get_cftime_class(calendar: str) -> Any:
    """xarray expects the class of the calendar, which only decoding a number returns."""
    import cftime

    return type(cftime.num2date(0, "days since 2000-01-01", calendar))


def _build_cftime(calendar: str, has_year_zero: bool, *fields: int) -> Any:
    return _get_cftime_class(calendar)(*fields, has_year_zero=has_year_zero)


def _build_polars_series(name: str, values: np.ndarray) -> Any:
    return import_module("polars").Series(name, _require_type(values, np.ndarray))


def _build_variable(dims: Any, data: np.ndarray, attrs: Any, encoding: Any) -> Any:
    import xarray as xr

    return xr.Variable(dims, _require_type(data, np.ndarray), attrs, _get_time_encoding(encoding))


def _require_variables(variables: dict[Any, Any]) -> dict[Any, Any]:
    """xarray would align any DataArrays, which can take far more memory than they do."""
    import xarray as xr

    return {name: _require_type(variable, xr.Variable) for name, variable in variables.items()}


def _build_coordinates(variables: dict[Any, Any], stacked: dict[Any, Any]) -> Any:
    import xarray as xr

    return xr.Dataset(coords=_require_variables(variables)).set_index(stacked)


def _build_dataset(variables: dict[Any, Any], coords: Any) -> Any:
    import xarray as xr

    return xr.Dataset(_require_variables(variables), coords.coords)


def _build_data_array(variable: Any, coords: Any, name: Any) -> Any:
    import xarray as xr

    return xr.DataArray(_require_type(variable, xr.Variable), coords.coords, name=name)


def _build_series(values: np.ndarray, index: Any, name: Any) -> Any:
    import pandas as pd

    return pd.Series(_require_type(values, np.ndarray), _require_type(index, pd.Index), name=name)


def _build_index(values: np.ndarray, dtype: str, name: Any) -> Any:
    import pandas as pd

    if not _is_supported_dtype(dtype, _require_type(values, np.ndarray)):
        raise ValueError(f"unsupported dtype {dtype!r}")
    return pd.Index(values, dtype, name=name, tupleize_cols=False)


def _build_regular_index(index: Any, frequency: str | None) -> Any:
    import pandas as pd

    _require_type(index, pd.DatetimeIndex | pd.TimedeltaIndex)
    return type(index)(index, freq=frequency)


def _build_multi_index(*levels: Any) -> Any:
    import pandas as pd

    return pd.MultiIndex.from_arrays([_require_type(level, pd.Index) for level in levels])


def _build_categorical_index(codes: np.ndarray, categories: Any, ordered: bool, name: Any) -> Any:
    import pandas as pd

    _require_type(categories, pd.Index)
    values = pd.Categorical.from_codes(_require_type(codes, np.ndarray), categories, ordered)
    return pd.Index(values, name=name)


def _build_timestamp(text: str) -> Any:
    if not re.fullmatch(r"[-+:.\dT]+", text):
        raise ValueError(f"{text!r} is not an ISO 8601 time")
    return import_module("pandas").Timestamp(text)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "dict": lambda *items: dict(items),
    "range": range,
    "default_count": lambda count: DefaultCount(_require_type(count, int)),
    "object_array": _build_object_array,
    "scalar": lambda array: _require_type(array, np.ndarray).reshape(())[()],
    "generator": _build_generator,
    "random_state": _build_random_state,
    "cftime": _build_cftime,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "polars_series": _build_polars_series,
    "variable": _build_variable,
    "coordinates": _build_coordinates,
    "dataset": _build_dataset,
    "data_array": _build_data_array,
    "series": _build_series,
    "index": _build_index,
    "regular_index": _build_regular_index,
    "multi_index": _build_multi_index,
    "categorical_index": _build_categorical_index,
    "timestamp": _build_timestamp,
    "period": lambda ordinal, freq: import_module("pandas").Period(ordinal=ordinal, freq=freq),
    "interval": lambda *parts: import_module("pandas").Interval(*parts),
}


def estimate_label_bytes(kind: str, parts: list[Any]) -> int:
    """Return a bound on what building a value allocates beyond its parts."""
    if kind == "range":  # lazy, but any later builder may iterate over it
        label_count = len(range(*parts))
    elif kind == "coordinates":
        variables = _require_variables(parts[0]).values()
        label_count = sum(variable.size for variable in variables if variable.ndim == 1)
    elif kind.endswith(("index", "series")):
        label_count = sum(getattr(part, "size", 0) for part in parts)
    else:
        label_count = 0
    return _BYTES_PER_LABEL * label_count


def build_value(kind: str, parts: list[Any]) -> Any:
    if kind not in _BUILDERS:
        raise ValueError(f"unknown kind of value {kind!r}")
    return _BUILDERS[kind](*parts)
