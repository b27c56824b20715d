"""Dask DataFrames give the results of the same pandas frame."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from support import assert_fit, with_spectrum

import fastpca as fp

FRAME = pd.DataFrame(
    with_spectrum("power law", (4000, 20)) + 3, pd.date_range("2000", periods=4000, name="day")
).add_prefix("x")
# With the lower limit the frame is streamed; with the higher one it is kept in memory.
each_memory_limit = pytest.mark.parametrize("memory", ["1.5 MB", "1 GB"])


def create_frame(pandas_frame=FRAME):
    return dd.from_pandas(pandas_frame, npartitions=10)


@each_memory_limit
def test_fit_and_transform_keep_the_labels(memory):
    with fp.config(memory=memory):
        model = fp.PCA(3)
        scores = model.fit_transform(create_frame())
    assert_fit(model, FRAME.to_numpy())
    assert bool(model.info_.chunks) == (memory == "1.5 MB")
    assert list(model.feature_names_in_) == list(FRAME)
    assert_frame_equal(scores, fp.PCA(3).fit_transform(FRAME), check_freq=False, atol=1e-9)


@pytest.mark.parametrize(("memory", "expected_reads"), [("1.5 MB", 2), ("1 GB", 1)])
def test_number_of_reads(memory, expected_reads):
    read_starts = []

    def read_partition(start):
        read_starts.append(start)
        return FRAME[start : start + 400]

    frame = dd.from_map(read_partition, range(0, 4000, 400), meta=FRAME[:0])
    with fp.config(memory=memory):
        fp.PCA(3).fit(frame)
    assert len(read_starts) == 10 * expected_reads


@each_memory_limit
def test_parquet_with_a_filter_empty_partitions_and_mixed_types(memory, tmp_path):
    source = FRAME.assign(count=pd.array(np.arange(4000) % 7, "Int64"), flag=FRAME.x0 > 3, name="a")
    source.iloc[5, 20] = pd.NA
    create_frame(source).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path).drop(columns="name")
    frame = frame[frame.index.to_series().dt.year.isin([2000, 2001, *range(2005, 2011)])]
    expected = fp.PCA(2, missing="mean").fit(frame.compute())
    with fp.config(memory=memory):
        actual = fp.PCA(2, missing="mean").fit(frame)
    assert_allclose(actual.explained_variance_, expected.explained_variance_, rtol=1e-8)


def test_series_as_responses_weights_and_groups():
    source = FRAME[:200].assign(group=np.arange(200) % 2)
    results = []
    for frame in (source, create_frame(source)):
        X = frame[["x0", "x1", "x2"]]
        results.append(
            [
                fp.PCR(2).fit(X, frame.x5).coef_,
                fp.PCA(2).fit(X, sample_weight=frame.x6).components_,
                fp.CanonicalVariates(1).fit(X, frame.group).components_,
                fp.SSA(2, window=10).fit(frame.x0).explained_variance_,
            ]
        )
    for expected, actual in zip(*results, strict=True):
        assert_allclose(actual, expected, atol=1e-9)


def test_text_columns():
    source = FRAME.iloc[:60, :3].assign(kind=list("abc") * 20)
    frame = create_frame(source)
    expected = fp.MixedPCA(2).fit(source).explained_variance_
    assert_allclose(fp.MixedPCA(2).fit(frame).explained_variance_, expected)
    with pytest.raises(ValueError, match="columns that are not numbers: 'kind'"):
        fp.PCA(2).fit(frame)


def test_empty_frame_is_refused():
    frame = create_frame()
    with pytest.raises(ValueError, match="X is empty"):
        fp.PCA(2).fit(frame[frame.x0 > 99])


def test_rows_that_change_order_between_reads_are_refused():
    seeds = list(range(100))

    def read_partition(start):
        return FRAME[start : start + 400].sample(frac=1, random_state=seeds.pop())

    frame = dd.from_map(read_partition, range(0, 4000, 400), meta=FRAME[:0])
    with fp.config(memory="1.5 MB"):
        with pytest.raises(ValueError, match=r"changed between two reads.*X\.persist"):
            fp.PCA(2).fit(frame)
        scores = fp.PCA(2).fit_transform(frame.persist())
    assert_allclose(scores.sort_index(), fp.PCA(2).fit_transform(FRAME), atol=1e-9)
