"""What is known of an estimator's losses whatever the truth and N."""

from collections.abc import Sequence
from functools import cache, partial

import mpmath
import sympy as sp

from derive.declaration.model import Coordinates
from derive.errors import DoesNotExist, InvalidInput, PrecisionNotReached
from derive.estimators.compiled import Batch
from derive.evaluation.balls import to_mpf
from derive.evaluation.on_balls import ball
from derive.inference.sample import read_sample
from derive.inference.solution import AtMean
from derive.laws.true_parameter import BITS
from derive.models.likelihood import Place
from derive.precision import working_bits
from derive.risk.estimator_formula import formula_of
from derive.risk.mle_range import MleRange
from derive.risk.poles import Pole, find_poles, may_blow_up
from derive.risk.tail_moments import is_power_law


def exactly(
    batch: Batch, n: int, mean: Sequence, losses: Sequence[sp.Expr], digits: int
) -> tuple[mpmath.mpf, ...] | DoesNotExist:
    """The losses, whose last is the KL loss. Not as doubles, in which a large one would pass for infinite."""
    observation = batch.rule.geometry.model.observation
    try:
        with working_bits(64):
            sample = read_sample(batch.rule.likelihood, n, mean)
            if sample.located.place in (Place.EDGE, Place.ATOM) and not (observation and observation.integer):
                raise InvalidInput(f"the mean {sample} is rounded onto the boundary of its support")
            solution = batch.rule.solve(sample, digits)[0]
            constants, values = zip(*(loss.as_coeff_Add() for loss in losses), strict=True)
            if isinstance(solution, AtMean) and not solution.target.interior:
                # A truth next to the boundary would hide in a limit. And no member there can produce all the data.
                limits = zip(solution.certified(values[:-1], digits), constants, strict=False)
                with working_bits(BITS):
                    return *(limit + to_mpf(ball(constant)) for limit, constant in limits), mpmath.inf
            try:
                return solution.certified(losses, digits)
            except DoesNotExist:
                solution.certified(values, digits)  # says the same without the truth's long fractions
                raise
    except DoesNotExist as error:
        return error
    except InvalidInput as error:
        raise PrecisionNotReached(f"double precision is too coarse for these data: {error}") from None


class EstimatorLosses:
    """An estimator and the coordinates of its errors."""

    def __init__(self, batch: Batch, of: Coordinates, conditional: bool) -> None:
        self.batch, self.rule, self.of, self.conditional = batch, batch.rule, of, conditional
        self.formula, self.poles, self.is_tame = (
            cache(partial(formula_of, batch.rule)),
            cache(self._poles),
            cache(self._is_tame),
        )

    def _poles(self, mle_range: MleRange) -> list[Pole]:
        """Of the coordinates themselves, in Θ or on its edge."""
        values = dict(enumerate(mle_range.written(self.of.values)))
        values = {
            k: u
            for k, u in values.items()
            if self.of.values[k] not in mle_range.geometry.eta and may_blow_up(mle_range, u)
        }
        margins = mle_range.written(self.rule.geometry.model.restrictions if self.rule.prior else [])
        return list(find_poles(mle_range, values, list(values.values()), margins)) if values else []

    def _is_tame(self, mle_range: MleRange) -> bool:
        """Whether the prior is below a power law at every end, and so weighs no more than a few observations."""
        if (prior := self.rule.prior) is None:
            return False
        logarithm = mle_range.frame.rewrite(prior.tilt + sp.log(prior.given, evaluate=False))
        return all(is_power_law(ray, logarithm) for ray in mle_range.rays)
