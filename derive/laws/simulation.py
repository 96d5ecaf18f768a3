"""Seeded draws of observations, and the means of their statistics."""

from collections.abc import Callable

import numpy as np
import sympy as sp

from derive.declaration.model import GivenDensity
from derive.errors import InvalidInput, PrecisionNotReached, as_typed
from derive.evaluation.on_arrays import Array, on_arrays
from derive.evaluation.on_balls import ball
from derive.geometry.geometry import Geometry
from derive.laws.atoms import Atoms
from derive.laws.true_parameter import TrueParameter
from derive.laws.weighted_means import SIMULATION, Law
from derive.models.scipy_distribution import scipy_arguments, scipy_distribution
from derive.numerics.cells import Cell
from derive.numerics.domains.decomposition import decompose
from derive.numerics.domains.features import find_features
from derive.numerics.domains.region import margins_of
from derive.numerics.integrate.quantile_table import quantile_table
from derive.precision import working_bits
from derive.symbolic.shared_parts import substitute
from derive.symbolic.singularities import kinks

MAX_DRAWS = 200_000_000
_AT_ONCE = 2_000_000  # components of statistics
_UNNOTICED = 0.2 / MAX_DRAWS
_TABLE_ERROR = 1e-6  # how far a table's mass may be from 1

Sampler = Callable[[int, np.random.Generator], Array]  # observations as (components, count)


def sampler_for(geometry: Geometry, truth: TrueParameter, atoms: Atoms | None) -> Sampler:
    """Each draws from all but a share of the law that no simulation within the limit would notice."""
    model, observation = geometry.model, geometry.model.observation
    if atoms and atoms.probabilities.sum() > 1 - _UNNOTICED:
        return _from_atoms(atoms)
    scalar = observation and model.has_density and len(observation.x) == 1
    if observation and model.scipy and not (atoms and scalar and _passes_int64(geometry, truth)):
        frozen = scipy_distribution(model, [float(value) for value in truth.of(geometry, scipy_arguments(model))])

        def draw(count: int, generator: np.random.Generator) -> Array:
            values = np.asarray(frozen.rvs(size=count, random_state=generator), float)
            return (values[:, *np.triu_indices(values.shape[1])] if values.ndim == 3 else values.reshape(count, -1)).T

        return draw
    if scalar:
        return _by_inversion(geometry, truth, atoms)
    if atoms:
        raise InvalidInput(
            f"an observation spreads over more than {len(atoms.points)} points, too many to sum or to draw from; "
            f"name its distribution with {_scipy()} so that it can be simulated"
        )
    raise InvalidInput(
        "the law of this family's statistic is not known, and it cannot be simulated: declare its statistic, carrier "
        f"and support, and for a continuous observation of several components also {_scipy()}"
    )


def _from_atoms(atoms: Atoms) -> Sampler:
    points, chances = np.array(atoms.points, float).T, atoms.probabilities / atoms.probabilities.sum()
    return lambda count, generator: points[:, generator.choice(len(chances), count, p=chances)]


def _passes_int64(geometry: Geometry, truth: TrueParameter) -> bool:
    """NumPy draws again, or clips, where a count would overflow. The mass out there is about x times that of x."""
    observation = geometry.model.observation
    assert observation is not None
    ends = [{observation.x[0]: sp.Integer(side * 2**62)} for side in (1, -1)]
    support, log_density = sp.And(*observation.conditions), truth.log_density(geometry)
    logs = [substitute([log_density], end)[0] for end in ends if support.xreplace(end)]
    with working_bits(256):
        return any(ball(log).exp() * 2**62 > _UNNOTICED for log in logs)


def _by_inversion(geometry: Geometry, truth: TrueParameter, atoms: Atoms | None) -> Sampler:
    """A tabulated distribution function. Beyond the listed atoms, a count is a continuous draw, rounded."""
    observation = geometry.model.observation
    assert observation is not None
    (x,), log_density = observation.x, truth.log_density(geometry)
    inequalities = [c for c in observation.conditions if c.is_Relational and not isinstance(c, sp.Eq | sp.Ne)]
    margins = margins_of(inequalities if atoms else observation.conditions, "the support")
    if isinstance(form := geometry.model.form, GivenDensity):
        margins += substitute(form.margins, truth.values(geometry))
    margins += [sp.pi - x, sp.pi + x] * len(observation.angle)
    if atoms:
        margins.append((2 * x - 2 * min(atoms.points)[0] + 1) * (2 * x - 2 * max(atoms.points)[0] - 1))
    for thorough in (False, True):  # a narrow bump on a wide one shows only in the carrier's formula
        cuts = (
            [x - feature.position for feature in find_features(observation.carrier or sp.exp(log_density), [x])]
            if thorough
            else []
        )
        tables = [_table(cell, log_density) for cell in decompose([x], margins, [*kinks(log_density), *cuts])]
        tables += [(atoms.probabilities.sum(), _from_atoms(atoms))] if atoms else []
        if abs((masses := np.array([mass for mass, _ in tables])).sum() - 1) < _TABLE_ERROR:
            break
    else:
        raise PrecisionNotReached(
            f"cannot draw from the family: its law adds up to {masses.sum():.7g}, not 1, within the range of a double"
        )

    def draw(count: int, generator: np.random.Generator) -> Array:
        counts = generator.multinomial(count, masses / masses.sum())
        values = np.hstack([sampler(k, generator) for k, (_, sampler) in zip(counts, tables, strict=True) if k])
        return generator.permutation(values.round() if atoms else values, axis=1)

    return draw


def _table(cell: Cell, log_density: sp.Expr) -> tuple[float, Sampler]:
    mass, quantiles = quantile_table(cell, log_density)
    return mass, lambda count, generator: quantiles(generator.random(count))


def simulated(geometry: Geometry, truth: TrueParameter, sampler: Sampler, n: int, samples: int, seed: int) -> Law:
    observation = geometry.model.observation
    assert observation is not None
    if n * samples > MAX_DRAWS:
        raise InvalidInput(f"{samples} samples of {n} are past the limit of {MAX_DRAWS} draws; ask for fewer samples")
    generator, statistic = np.random.default_rng([seed, n]), on_arrays(observation.x, observation.statistic)
    blocks, moved, per_block = [], 0, max(_AT_ONCE // (n * max(geometry.size, 2)), 1)
    for start in range(0, samples, per_block):
        x = sampler(max(n * min(per_block, samples - start), 2), generator)
        if len(x) != len(observation.x):
            raise InvalidInput(f"scipy draws {len(x)} components, but an observation has {len(observation.x)}")
        values = statistic(*x)
        lost = ~np.isfinite(values).all(axis=0)
        if lost.any():  # rounded onto the edge of the support
            values[:, lost] = statistic(*np.nextafter(x[:, lost], np.median(x, axis=1, keepdims=True)))
        # A draw that is moved is off by about one deviation, and their sum must stay well within the standard error.
        if (moved := moved + lost.sum()) > np.sqrt(n * samples) / 10 or not np.isfinite(values).all():
            raise PrecisionNotReached(f"at {truth} the draws lie too close to the edge of the support for doubles")
        blocks.append(values.reshape(len(values), -1, n).mean(axis=2))
    means = np.concatenate(blocks, axis=1)[:, :samples]
    size = geometry.size
    eta, variances = np.split(np.array(truth.of(geometry, [*geometry.eta, *geometry.metric.diagonal()]), float), [size])
    if (np.abs(means.mean(axis=1) - eta) > 10 * np.sqrt(variances / (n * samples))).any():
        raise PrecisionNotReached(
            f"at {truth} the draws do not have the family's mean; check its carrier and {_scipy()}"
        )
    return Law(SIMULATION, means, np.full(samples, 1 / samples), np.zeros(samples, bool), 1 / samples)


def _scipy() -> str:
    return as_typed("scipy=", "the key scipy of a TOML file")
