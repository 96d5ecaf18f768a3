"""A NumPy or pandas number means the same wherever it is read, whatever holds it and however NumPy prints."""

import numpy as np
import pandas as pd
import pytest
import sympy as sp

import derive
import families

TENTHS = np.array([0.1, 0.7], np.float32)
HOLDERS = [
    TENTHS,
    list(TENTHS),
    list(TENTHS.reshape(2, 1)),
    TENTHS.astype(">f4"),
    np.array([0.1, 0.7], np.float16),
    np.ma.array(TENTHS),
    pd.Series(TENTHS),
    pd.Index(TENTHS),
    pd.DataFrame({"x": TENTHS}),
    *(pd.Series(TENTHS).astype(kind) for kind in ("Float32", "category", "Sparse[float32]")),
]


@pytest.mark.parametrize("tenths", HOLDERS)
def test_a_short_float_is_its_shortest_decimal(tenths):
    rate, exact = derive.mle(families.poisson()), [sp.Rational(1, 10), sp.Rational(7, 10)]
    assert derive.mle(families.exponential()).fit(tenths).mean[0] == sp.Rational(2, 5)
    assert rate.fit([1, 2], weights=tenths).n == sp.Rational(4, 5)
    assert list(derive.mle(families.normal()).evaluate(3, tenths).mean) == exact
    assert [estimate.mean[0] for estimate in rate.sweep(3, tenths)] == exact
    assert [estimate.n for estimate in rate.sweep(tenths, [1, 1])] == exact
    assert rate.compile()(3, tenths).ravel() == pytest.approx([0.1, 0.7], rel=1e-14)


def test_short_floats_alone_and_as_truths():
    rate = derive.mle(families.poisson())
    assert rate.evaluate(3, np.array(0.1, np.float32)).mean[0] == sp.Rational(1, 10)
    assert [row.truth["rate"] for row in derive.compare(rate, pd.Series(TENTHS), 3).rows] == [0.1, 0.7]


def test_columns_of_different_types_keep_their_values():
    frame = pd.DataFrame({"x": TENTHS, "square": [2**53 + 1, 1]})
    normal = derive.mle(families.normal())
    assert list(normal.sweep(3, frame)[0].mean) == [sp.Rational(1, 10), 2**53 + 1]
    assert normal.compile()(3, frame)[1] == pytest.approx([0.7, 0.51], rel=1e-14)


@pytest.mark.parametrize("kind", ["Int64", "UInt64", "category"])
def test_large_integers_beside_a_missing_value(kind):
    column = pd.Series([2**53 + 1, 2**53 + 3, None, 2**53 + 5], dtype="Int64").astype(kind)
    normal = derive.mle(families.normal())
    for data in (column, column.to_frame()):
        assert float(normal.fit(data).standard["variance"]) == pytest.approx(8 / 3)
    assert normal.fit([1, 2, 3, 4], weights=column).n == 3 * 2**53 + 9
    assert derive.mle(families.poisson()).sweep(1, column)[0].mean[0] == 2**53 + 1


def test_a_masked_mean_is_no_number():
    rate = derive.mle(families.poisson())
    with pytest.raises(derive.InvalidInput):
        rate.evaluate(3, np.ma.masked)
    with pytest.warns(RuntimeWarning, match="1 of 2 rows"):
        assert np.isnan(rate.compile()(3, pd.Series([1, None], dtype="Int64"))[1, 0])


@pytest.mark.parametrize(("kind", "text"), [(np.float64, "0.1234567890123456"), (np.float32, "0.12345679")])
def test_print_options_change_nothing(kind, text):
    rate, value = derive.mle(families.exponential()), kind(text)
    with np.printoptions(legacy="1.13", precision=2):
        assert rate.evaluate(3, value).mean[0] == sp.Rational(text)
        assert rate.fit(np.ma.array([value, value], mask=[0, 1])).mean[0] == sp.Rational(text)
        assert float(rate.fit(np.full(21_000, value)).mean[0]) == pytest.approx(float(text), rel=1e-15)
        assert rate.compile()(3, np.array([value]))[0, 0] == pytest.approx(1 / float(text), rel=1e-15)
