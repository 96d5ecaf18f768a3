"""An estimator is one subclass of `Rule`: the example of docs/architecture.md, through the public interface."""

import numpy as np
import pytest
import sympy as sp
from digits import assert_digits

import derive
import families
from derive.estimators.rule import Rule
from derive.expansions.series import Expander
from derive.inference.sample import Sample
from derive.inference.solution import AtMean


class Shrunk(Rule):
    """The member whose mean is N x̄/(N + 1)."""

    kind, name = "shrunk", "shrunk mean"

    def solution(self, sample, digits, method):
        mean = tuple(sample.n * x / (sample.n + 1) for x in sample.mean)
        return AtMean(sample, "closed form", Sample(self.likelihood, sample.n, mean))

    def expander(self, calculus):
        class Series(Expander):
            def step(self, axis, order):
                return calculus.adopt(calculus.frame.eta[axis]) * (-1) ** order

        return Series(calculus, self.geometry.eta, self.likelihood.sampling_moments(calculus))


def test_a_value_and_a_series_are_enough_for_everything_else():
    poisson = families.poisson()
    estimator, (rate,) = derive.Estimator(poisson, Shrunk(poisson.likelihood)), poisson.symbols()
    assert_digits(estimator.fit([1, 2, 6]).standard.values(), [sp.Rational(9, 4)], 30)
    assert estimator.bias(order=2).terms == ((0,), (-rate,), (rate,))
    assert estimator.compile()(3, [3, 4]) == pytest.approx(np.array([[2.25], [3]]))
    assert "def " in estimator.code()
    (risk,) = derive.compare(estimator, truth={"rate": 2}, n=4)
    assert (risk.bias["rate"], risk.mse["rate"]) == pytest.approx((-2 / 5, 8 / 25 + 4 / 25))
