"""C = −∫ r ln h and I₀ = −∫ r ln r, and what the marginal's window leaves out of a book.

Double precision cannot follow a heavy tail to its end. The prior tells how much lies further out.
"""

from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import arb

from derive.coding.smml.marginal import MarginalDensity
from derive.coding.smml.partition import Sites
from derive.coding.smml.problem import PriorMeans
from derive.coding.smml.starts import Starts
from derive.errors import PrecisionNotReached
from derive.evaluation.balls import to_rational
from derive.evaluation.on_arrays import Array, Columns
from derive.numerics.integrate.integrand import Integrand
from derive.numerics.integrate.panels import AUDIT, FINE
from derive.numerics.integrate.polytopes import integrate_polytopes
from derive.symbolic.shared_parts import symbols_in

TOTALS = 1e-10  # how closely the cells must add up to the marginal's known mass and mean


class Entropies(NamedTuple):
    carrier: float
    entropy: float
    error: float = 0.0
    missed: float = 0.0  # what the rule's C lacks of its quadratic part, which the prior gives


def constants_of(marginal: MarginalDensity, covariance: Array | None) -> Entropies:
    """Each is checked by a second rule."""
    size = marginal.size
    if covariance is not None and marginal.problem.dual.flat:  # both logarithms are quadratic
        spread = np.linalg.cholesky(covariance).T * size**0.5
        points = marginal.mean + np.vstack([spread, -spread])
        entropy = (np.linalg.slogdet(2 * np.pi * covariance)[1] + size) / 2
        return Entropies(-float(marginal.log_carrier(list(points[:, marginal.order].T)).mean()), float(entropy))
    terms, known = _quadratic_part(marginal)

    def integrand(owner: Array, points: Columns, mapped: Columns) -> Array:
        (gaps, log_volume), height = marginal.gaps(mapped), marginal.log_on_chart(mapped)
        centred = [gap - mean for gap, mean in zip(gaps, marginal.mean[marginal.order], strict=True)]
        quadratic = sum(factor * centred[i] * centred[j] for i, j, factor in terms)
        logs = [-1, marginal.log_carrier(gaps) + quadratic, height - log_volume, quadratic]
        return np.nan_to_num(-np.array(np.broadcast_arrays(*logs)) * np.exp(height), posinf=0, neginf=0)

    whole = np.zeros((1, size, size)), np.ones((1, size))
    first, second = (integrate_polytopes(integrand, *whole, marginal, np.ones(1), rule)[0] for rule in (FINE, AUDIT))
    if not abs(second[0] - 1) < TOTALS:
        raise PrecisionNotReached(
            f"the marginal's mass comes out as 1 {second[0] - 1:+.1e} in double precision; "
            "n may be too large, the data too far from zero, or the prior too spiky",
            0,
        )
    marginal.require_every_peak()
    if not ((change := np.abs(first - second)) < TOTALS * (1 + np.abs(second) + known))[:3].all():
        raise PrecisionNotReached("the entropy of the marginal cannot be found in double precision", 0)
    missed = known * second[0] + second[3]  # an error in the scale of r cancels in the length
    return Entropies(float(second[1] - second[3]), float(second[2]), float(change[1:3].sum()), float(missed))


def _quadratic_part(marginal: MarginalDensity) -> tuple[list[tuple[int, int, float]], float]:
    """−ln h is quadratic in the axes of constant variance. Its terms about the mean, and their sum's expectation."""
    problem, order = marginal.problem, marginal.order.tolist()
    geometry = problem.geometry
    levels = [level for level, k in enumerate(order) if not symbols_in(*geometry.metric[k, :])]
    if not levels or (marginal.size > 1 and all(map(_has_light_tails, problem.prior_parts))):  # which is costly there
        return [], 0.0
    axes = [order[level] for level in levels]
    half = geometry.metric.extract(axes, axes).inv() / (2 * problem.n)
    centred = sp.Matrix([problem.n * geometry.eta[k] - to_rational(arb(marginal.mean[k])) for k in axes])
    _, (mean,) = PriorMeans(problem.weight, [centred.dot(half * centred)], "no second moment")(16)
    terms = [(i, j, float(half[a, b])) for a, i in enumerate(levels) for b, j in enumerate(levels)]
    return terms, float(mean) + len(axes) / 2


def _has_light_tails(part: Integrand) -> bool:
    """A bounded cell has no tail, and a log-concave density on a polytope falls at least exponentially."""
    ends, axes = [end for pair in part.cell.bounds for end in pair], part.cell.axes
    flat = all(end is None or (end.is_polynomial(*axes) and sp.total_degree(end, *axes) < 2) for end in ends)
    return flat and (None not in ends or not part.uneven_density)


def completed(constants: Entropies, starts: Starts, sites: Sites) -> tuple[Entropies, float]:
    """With what lies beyond the window. Also the error of the outer cells, relative to q and to the standard error."""
    marginal, problem, (carrier, entropy, error, missed) = starts.marginal, starts.marginal.problem, constants
    if marginal.size > 1:
        return Entropies(carrier + missed, entropy, error + 2 * abs(missed)), abs(missed)
    edges, doubt, beyond = starts.sites(starts.points[starts.mass > 0][[0, -1]]), 0.0, np.zeros(3)
    for end, side in ((0, -1), (-1, 1)):
        cell = sites[end]
        distance = problem.n * problem.geometry.eta[0] - to_rational(arb(cell.centre.item()))
        found = problem.prior_beyond(edges.theta[end, 0], side, [distance, problem.divergence_from(cell.theta.item())])
        shares = np.array([(value / arb(marginal.log_prior_mass).exp()).abs_upper() for value in found], float)
        doubt = max(doubt, (shares[0] + shares[1] / np.sqrt(cell.covariance.item())) / np.exp(cell.log_q))
        error += shares[0] * (abs(cell.log_q) + abs(edges.log_q[end]) + abs(np.log(edges.covariance[end].item())))
        beyond += shares
    _, moment, divergence = beyond
    if 0 < missed < 2 * divergence:  # it is the tail's, and not rounding
        return Entropies(carrier + missed, entropy, error + moment * np.ptp(sites.theta)), doubt
    return Entropies(carrier, entropy, error + 2 * divergence + abs(missed)), max(doubt, divergence)
