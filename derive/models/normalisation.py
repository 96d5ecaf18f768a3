"""Checking that a density sums or integrates to 1."""

from typing import Any

import sympy as sp

from derive.algebra.cumulants import Cumulant
from derive.algebra.dag import substitute
from derive.algebra.separation import Separated
from derive.declaration.measures import log_partition
from derive.declaration.observation import Observation
from derive.declaration.region import SAMPLE_BITS, Region, trial_values
from derive.errors import InvalidInput, PrecisionNotReached
from derive.models.partition import measure_of, with_values
from derive.numerics.balls import short
from derive.numerics.lambdify import lambdify
from derive.precision import working_bits


def log_total(split: Separated, observation: Observation, region: Region) -> tuple[Cumulant, dict]:
    """The logarithm of the density's integral, but for its constant, at trial values of any symbolic constants."""
    trial = trial_values(region.constants)
    trial = {symbol: sp.ceiling(value) for symbol, value in trial.items()} if observation.integer else trial
    return log_partition(
        with_values(measure_of(observation, trial), trial), substitute(split.coefficients, trial)
    ), trial


def _far_points(split: Separated, region: Region) -> list[list[Any]]:
    """Along each axis, since a truncation of the support shows only where the mass reaches it."""
    size, natural = len(region.theta), region.function(split.coefficients)
    with working_bits(SAMPLE_BITS):
        points = [
            region.place(cell, [y if k == axis else 0.1 for k in range(size)])
            for y in (-5.1, 5.1, -14.1, 14.1)
            for cell in region.cells
            for axis in range(size)
        ]
        return [point for point in points if all(abs(t) < 1e13 and abs(t) > 1e-13 for t in natural(*point))]


def require_normalised(split: Separated, observation: Observation, region: Region) -> None:
    total, trial = log_total(split, observation, region)
    function = lambdify(region.theta, [total + split.in_parameters.xreplace(trial)])
    inside, checked = lambdify(region.theta, total.margins()), 0
    far = [] if split.in_parameters.has(sp.Sum, sp.Integral, Cumulant) else _far_points(split, region)
    for point in [*region.samples(8, 2), *far]:
        with working_bits(96):
            (excess,), where = function(*point), region.describe(point)
            kind = "sums" if observation.integer else "integrates"
            if any(margin < 0 for margin in inside(*point)):
                raise InvalidInput(
                    f"the density {kind} to infinity at {where}; check its support, and the parameters' domain"
                )
            if abs(excess) > 1e-15:
                raise InvalidInput(
                    f"the density {kind} to {short(excess.exp(), 10)}, not 1, at {where}; "
                    "check its constant, its support and the parameters' domain"
                )
            checked += bool(abs(excess) < 1e-15)
    if checked < 3:
        raise PrecisionNotReached(
            "cannot check that the density integrates to 1; is it positive on all of the support?"
        )
