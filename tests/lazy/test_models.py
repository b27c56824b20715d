"""The other models, and inference, on data in chunks."""

import numpy as np
import pytest
from catalogue import PAIRED_MODELS, SERIES_MODELS
from chunked import counted
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import make_field

import fastpca as fp

FIELD = make_field(48, lat=np.linspace(-90, 90, 31), longitudes=40)
OTHER = FIELD.copy(data=np.roll(FIELD.values, 5, axis=0) + np.roll(FIELD.values, 6, axis=0))
TALL_FIELD = make_field(1200)
LITTLE = "1.8 MB"
MODELS = [*SERIES_MODELS, *PAIRED_MODELS, fp.Rotated(fp.EOF(3))]


def first(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("chunks", [(10, 4, 7), (2, -1, -1)])
def test_models_give_the_results_of_data_in_memory(model, chunks):
    (X, source), y = counted(FIELD, chunks), OTHER.chunk(lat=3)
    expected = clone(model).fit(FIELD, OTHER)
    with fp.config(memory=LITTLE):
        found = clone(model).fit(X, y)
        assert source.take_reads() <= 3
        scores = found.transform(X)
        assert source.take_reads() == 1
    assert_allclose(first(found.scores()), first(expected.scores()), atol=1e-6)
    assert_allclose(first(found.components()), first(expected.components()), atol=1e-6)
    assert_allclose(scores, expected.transform(FIELD), atol=1e-6)
    if hasattr(model, "inverse_transform") and "inverse_transform" in dir(expected):
        rebuilt = found.inverse_transform(scores)
        assert rebuilt.chunks
        assert_allclose(rebuilt, expected.inverse_transform(expected.transform(FIELD)), atol=1e-6)


def test_maximum_covariance_reads_each_field_twice_and_predicts_lazily():
    (X, x_source), (y, y_source) = counted(FIELD, (-1, 3, -1)), counted(OTHER[2:], (9, 3, -1))
    expected = fp.MaxCovariance(3).fit(FIELD, OTHER[2:])
    with fp.config(memory=LITTLE):
        found = fp.MaxCovariance(3).fit(X, y)
        assert (x_source.take_reads(), y_source.take_reads(), found.y_.info_.passes) == (2, 2, 2)
        assert found.predict(X).chunks
        mixed = fp.MaxCovariance(3).fit(FIELD, y)
    for model in (found, mixed):
        assert_allclose(
            model.heterogeneous_patterns()[1], expected.heterogeneous_patterns()[1], atol=1e-8
        )
    assert_allclose(found.predict(X), expected.predict(FIELD))
    assert_allclose(found.score(X, y), expected.score(FIELD, OTHER[2:]))


@pytest.mark.parametrize("field", [FIELD, TALL_FIELD], ids=["wide", "tall"])
@pytest.mark.parametrize(
    "model",
    [
        fp.EOF(3),
        fp.EOF(3, anomalies="month"),
        fp.EOF(3, standardize=True),
        fp.Rotated(fp.EOF(3)),
        fp.HilbertEOF(2),
    ],
    ids=repr,
)
def test_the_bootstrap(field, model):
    model, size = clone(model).fit(field), 4 if isinstance(model, fp.Rotated) else 30
    lazy, source = counted(field, (len(field) // 4, 2, 9))
    expected = fp.bootstrap(model, field, size, level=None if size == 4 else 0.8)
    with fp.config(memory=LITTLE if field is FIELD or type(model) is not fp.HilbertEOF else "9 MB"):
        found = fp.bootstrap(model, lazy, size, level=None if size == 4 else 0.8)
    assert_allclose(
        found.explained_variance.replicates, expected.explained_variance.replicates, 1e-6
    )
    assert_allclose(found.components.standard_error, expected.components.standard_error, atol=1e-6)
    if type(model) is fp.EOF:
        assert source.take_reads() <= (4 if field is FIELD else 20)
        assert_allclose(found.components.interval(), expected.components.interval(), atol=1e-6)


def test_the_rest_of_inference_works_on_a_copy():
    eof, lazy = fp.EOF(3).fit(FIELD), FIELD.chunk(time=10, lat=4)

    def study(X):
        return [
            fp.leave_one_out(eof, X).explained_variance.standard_error,
            fp.parallel_analysis(X, n_resamples=20).threshold,
            fp.north(eof, X).explained_variance.standard_error,
            fp.bootstrap(eof, X, 3, method="residual", level=None).explained_variance.replicates,
            fp.PCA(2).partial_fit(X[:, 3:]).explained_variance_,
            fp.PPCA(2).fit(X[:, 3:]).explained_variance_,
            eof.fill(X),
        ]

    expected = study(FIELD)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastpca.chunked.matrix.WHOLE_SHARE", 0)
        for found, wanted in zip(study(lazy), expected, strict=True):
            assert_allclose(found, wanted, rtol=1e-6)
