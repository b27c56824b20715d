"""The docstrings of the public API are complete numpydoc."""

import inspect
import re
import subprocess
import sys

import pytest
from estimators import ESTIMATOR_CLASSES, FRAME, build_estimator, fit_estimator
from numpydoc.docscrape import NumpyDocString, get_doc_object
from numpydoc.validate import validate

import fastpca as fp
from fastpca.docstrings import DEFAULT_ENTRIES, add_shared_entries
from fastpca.synthetic import sea_surface

# numpydoc's checks for an extended summary, See Also and Examples. Methods need none of them.
OPTIONAL_SECTION_CODES = {"ES01", "SA01", "EX01"}
# These packages implement no statistical method, so See Also may replace References.
UTILITY_PACKAGES = {
    "backends",
    "comparing",
    "io",
    "plot",
    "reporting",
    "settings",
    "solvers",
    "storage",
    "synthetic",
}


def find_exports():
    exports = {name: getattr(fp, name) for name in fp.__all__ if name != "plot"}
    exports |= {f"plot.{name}": getattr(fp.plot, name) for name in fp.plot.__all__}
    return exports | {"synthetic.sea_surface": sea_surface}


def find_methods():
    """The public methods of the exported classes, except those inherited from other libraries."""
    return {
        method.__qualname__: method
        for export in EXPORTS.values()
        if inspect.isclass(export)
        for name, method in inspect.getmembers(export, inspect.isfunction)
        if not name.startswith("_") and inspect.unwrap(method).__module__.startswith("fastpca")
    }


EXPORTS = find_exports()
PUBLIC_API = EXPORTS | find_methods()


def parse_docstring(member):
    return NumpyDocString(inspect.cleandoc(member.__doc__))


@pytest.mark.parametrize("name", PUBLIC_API)
def test_docstring_passes_numpydoc_validation(name):
    errors = validate(get_doc_object(PUBLIC_API[name]))["errors"]
    assert [error for error in errors if error[0] not in OPTIONAL_SECTION_CODES] == []


@pytest.mark.parametrize("name", PUBLIC_API)
def test_documented_defaults_match_signature(name):
    member = PUBLIC_API[name]
    for entry in parse_docstring(member)["Parameters"]:
        default = inspect.signature(member).parameters[entry.name.lstrip("*")].default
        expected = "" if default is inspect.Parameter.empty else repr(default).replace("'", '"')
        assert entry.type.partition(", default=")[2] == expected, entry.name


@pytest.mark.parametrize("name", EXPORTS)
def test_export_has_example_and_reference(name):
    docstring = parse_docstring(EXPORTS[name])
    is_utility = EXPORTS[name].__module__.split(".")[1] in UTILITY_PACKAGES
    assert any(line.startswith(">>> ") for line in docstring["Examples"])
    assert docstring["References"] or (is_utility and docstring["See Also"])


@pytest.mark.parametrize("estimator_class", ESTIMATOR_CLASSES, ids=lambda cls: cls.__name__)
def test_documented_attributes_match_fitted_model(estimator_class):
    model = fit_estimator(build_estimator(estimator_class), FRAME)
    entries = parse_docstring(estimator_class)["Attributes"]
    documented = {entry.name for entry in entries if entry.type and entry.desc}
    fitted = {name for name in vars(model) if re.fullmatch(r"[a-z]\w*_", name)}
    assert fitted - documented <= set(DEFAULT_ENTRIES)
    # Only partial_fit sets error_bound_.
    assert {name for name in documented if not hasattr(model, name)} <= {"error_bound_"}


def test_shared_entries_follow_signature_and_yield_to_local_entries():
    @add_shared_entries({"size": "size : int\n    Shared text."})
    def compute_result(size=3, tol=0.5, backend="auto"):
        """Compute a result.

        Parameters
        ----------
        tol : float, default=0.5
            Local text.
        """

    size, tol, backend = parse_docstring(compute_result)["Parameters"]
    assert size == ("size", "int, default=3", ["Shared text."])
    assert tol == ("tol", "float, default=0.5", ["Local text."])
    assert backend.type.endswith('"cupy"}, default="auto"')


def test_subclass_docstring_is_unchanged():
    class CustomPCA(fp.PCA):
        """A user's model."""

    assert CustomPCA.__doc__ == "A user's model."


def test_decorator_works_without_docstrings():
    script = (
        "from fastpca.docstrings import add_shared_entries\n"
        "def fit(X): 'Fit the model.'\n"
        "print(add_shared_entries()(fit).__doc__)"
    )
    assert subprocess.check_output([sys.executable, "-OO", "-c", script], text=True) == "None\n"
