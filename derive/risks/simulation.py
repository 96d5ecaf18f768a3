"""Seeded draws of observations, and the means of their statistics."""

from collections.abc import Callable

import numpy as np
import sympy as sp

from derive.algebra.dag import inner, substitute
from derive.data.frozen import freeze, scipy_arguments
from derive.declaration.region import margins_of
from derive.errors import InvalidInput, PrecisionNotReached
from derive.geometry.geometry import Geometry
from derive.numerics.arrays import Array, on_arrays
from derive.numerics.chart import chart_of
from derive.numerics.decomposition import decompose
from derive.risks.discrete import Atoms
from derive.risks.law import SIMULATION, Law
from derive.risks.truth import Truth

MAX_DRAWS = 200_000_000
_AT_ONCE = 2_000_000  # components of statistics
_TABLE = 1 << 17

Sampler = Callable[[int, np.random.Generator], Array]  # observations as (components, count)


def sampler_for(geometry: Geometry, truth: Truth, atoms: Atoms | None) -> Sampler:
    model, observation = geometry.model, geometry.model.observation
    if atoms and atoms.probabilities.sum() > 1 - 1e-9:
        points, chances = np.array(atoms.points, float).T, atoms.probabilities / atoms.probabilities.sum()
        return lambda count, generator: points[:, generator.choice(len(chances), count, p=chances)]
    if observation and model.scipy:
        frozen = freeze(model, [float(value) for value in truth.of(geometry, scipy_arguments(model))])

        def draw(count: int, generator: np.random.Generator) -> Array:
            values = np.asarray(frozen.rvs(size=count, random_state=generator), float)
            return (values[:, *np.triu_indices(values.shape[1])] if values.ndim == 3 else values.reshape(count, -1)).T

        return draw
    if observation and observation.carrier is not None and len(observation.x) == 1 and not observation.integer:
        return _by_inversion(geometry, truth)
    if atoms:
        raise InvalidInput(
            f"an observation spreads over more than {len(atoms.points)} points, too many to sum or to draw from; "
            "name its distribution with scipy= so that it can be simulated"
        )
    raise InvalidInput(
        "the law of this family's statistic is not known, and it cannot be simulated: declare its statistic, carrier "
        "and support, and for a continuous observation of several components also scipy="
    )


def _by_inversion(geometry: Geometry, truth: Truth) -> Sampler:
    """The distribution function, tabulated on a grid that closes in on the bulk of the density."""
    observation, (psi,) = geometry.model.observation, truth.of(geometry, [geometry.model.psi])
    assert observation is not None and observation.carrier is not None
    (x,) = observation.x
    margins = [sp.pi - x, sp.pi + x] if observation.angle else margins_of(observation.conditions, "the support")
    chart = chart_of([x], decompose([x], margins)[0].bounds)
    exponent = inner(truth.theta, observation.statistic) - psi
    log_density = substitute([sp.log(observation.carrier, evaluate=False) + exponent], chart.axes)[0]
    function = on_arrays(chart.y, [log_density + chart.log_volume, chart.axes[x]])
    y = np.sinh(np.linspace(-30, 30, _TABLE))
    for _ in range(3):
        heights = np.nan_to_num(function(y)[0], nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        bulk = np.flatnonzero(heights >= heights.max() - 36)
        y = np.linspace(y[max(bulk[0] - 1, 0)], y[min(bulk[-1] + 1, _TABLE - 1)], _TABLE)
    masses = np.nan_to_num(np.exp(function((y[1:] + y[:-1]) / 2)[0]), posinf=0) * (y[1] - y[0])
    if not abs(masses.sum() - 1) < 1e-5:
        raise PrecisionNotReached(f"cannot simulate the family: its density integrates to {masses.sum():.6g}, not 1")
    cumulative = np.concatenate([[0], masses.cumsum() / masses.sum()])
    return lambda count, generator: function(np.interp(generator.random(count), cumulative, y))[1:]


def simulated(geometry: Geometry, truth: Truth, sampler: Sampler, n: int, samples: int, seed: int) -> Law:
    observation = geometry.model.observation
    assert observation is not None
    if n * samples > MAX_DRAWS:
        raise InvalidInput(f"{samples} samples of {n} are past the limit of {MAX_DRAWS} draws; ask for fewer samples")
    generator, statistic = np.random.default_rng([seed, n]), on_arrays(observation.x, observation.statistic)
    blocks, per_block = [], max(_AT_ONCE // (n * max(geometry.size, 2)), 1)
    for start in range(0, samples, per_block):
        x = sampler(max(n * min(per_block, samples - start), 2), generator)
        if len(x) != len(observation.x):
            raise InvalidInput(f"scipy draws {len(x)} components, but an observation has {len(observation.x)}")
        values = statistic(*x)
        lost = ~np.isfinite(values).all(axis=0)
        if lost.any():  # rounded onto the edge of the support
            values[:, lost] = statistic(*np.nextafter(x[:, lost], np.median(x, axis=1, keepdims=True)))
        if lost.mean() > 1e-3 or not np.isfinite(values).all():
            raise PrecisionNotReached(f"at {truth} the draws lie too close to the edge of the support for doubles")
        blocks.append(values.reshape(len(values), -1, n).mean(axis=2))
    means = np.concatenate(blocks, axis=1)[:, :samples]
    size = geometry.size
    eta, variances = np.split(np.array(truth.of(geometry, [*geometry.eta, *geometry.metric.diagonal()]), float), [size])
    if (np.abs(means.mean(axis=1) - eta) > 10 * np.sqrt(variances / (n * samples))).any():
        raise PrecisionNotReached(f"at {truth} the draws do not have the family's mean; check its carrier and scipy=")
    return Law(SIMULATION, means, np.full(samples, 1 / samples), np.zeros(samples, bool))
