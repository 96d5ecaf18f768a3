"""The fast path for M(s) = ∫ w(θ) exp(θs − nψ(θ)) dθ on balls at a run of whole numbers s: one rule serves them all.

The rule is the trapezoid rule after a double-exponential map. With z = exp(θ) at its nodes, M(s) is a weighted sum of
z^s, so a block of values is one product of two matrices of powers.
"""

import math
from itertools import accumulate, repeat
from operator import mul
from typing import NamedTuple

import numpy as np
import sympy as sp
from flint import arb, arb_mat

from derive.evaluation.balls import ONE, Ball, Vector, sharpen, widen
from derive.evaluation.on_balls import lambdify
from derive.failures import Unresolved
from derive.numerics.cells import Cell
from derive.precision import current_bits

_MAX_NODES, _CHUNK = 40_000, 512


class _Node(NamedTuple):
    theta: Ball
    log_weight: Ball  # with the map's derivative
    psi: Ball


class PowerSums:
    def __init__(self, cell: Cell, log_density: sp.Expr, psi: sp.Expr, digits: int) -> None:
        self.cell, self.function, self.digits = cell, lambdify(cell.axes, [log_density, psi]), digits
        self.nodes: dict[float, _Node] = {}
        self.rounded: dict[float, list[float]] = {}
        self.step, self.interval = 0.25, cell.interval([])
        low, high = cell.bounds[0]
        first, last = (20 if end is None and other is not None else 32 for end, other in ((low, high), (high, low)))
        for k in range(-first, last + 1):
            self._node(k * self.step)

    def _node(self, u: float) -> _Node:
        if u not in self.nodes:
            bits, allowed = current_bits(), arb(10) ** -(self.digits + 6)

            def evaluate() -> Vector:
                y, rate = arb(u).sinh_cosh()
                theta, slope = (self.interval if current_bits() == bits else self.cell.interval([])).place(y)
                log_density, psi = self.function(theta)
                return theta, log_density + (slope * rate).log(), psi

            def sharp(values: Vector) -> bool:
                return all(value.rad() < allowed * (1 + abs(value.mid())) for value in values)

            if not sharp(values := evaluate()) and not sharp(values := sharpen(evaluate, sharp, 16384)):
                raise Unresolved("the integrand cannot be evaluated at a node")
            self.nodes[u], self.rounded[u] = _Node(*values), [float(value) for value in values]
        return self.nodes[u]

    def _range(self, n: int, totals: range) -> tuple[float, float]:
        """Where some integrand matters. A larger s moves mass to the right, so the first and the last decide."""
        known = sorted(self.rounded)
        theta, log_weight, psi = np.clip([self.rounded[u] for u in known], -1e200, 1e200).T
        heights = log_weight - n * psi + np.outer([totals[0], totals[-1]], theta)
        floors = heights.max(axis=1, keepdims=True) - (self.digits + 6) * math.log(10)
        matters = np.flatnonzero((heights >= floors).any(axis=0))
        if matters[0] == 0 or matters[-1] == len(known) - 1:
            raise Unresolved("the integrand's tail decays too slowly")
        return known[matters[0] - 1], known[matters[-1] + 1]

    def resolve_weight(self) -> Ball:
        """The integral of w alone. No later rule has a longer step than this needs."""
        (mass,), self.step = self.sums(0, range(1))
        return mass

    def sums(self, n: int, totals: range) -> tuple[list[Ball], float]:
        """Halve the step until two rules agree on every value to all the digits. Also gives the coarser step."""
        step, tolerance, sums = self.step, arb(10) ** -self.digits, list[Ball]()
        while True:
            low, high = self._range(n, totals)
            if (high - low) / step > _MAX_NODES:
                raise Unresolved("the quadrature does not converge")
            shift = 0.5 if sums else 0.0
            indices = range(math.ceil(low / step - shift), math.floor(high / step - shift) + 1)
            added = _power_sums([self._node((k + shift) * step) for k in indices], n, totals)
            if not sums:
                sums = added
                continue
            if all(abs(old - new) < old * tolerance for old, new in zip(sums, added, strict=True)):
                values = [(old + new) * step / 2 for old, new in zip(sums, added, strict=True)]
                return [widen(value, value * tolerance) for value in values], step
            sums, step = [old + new for old, new in zip(sums, added, strict=True)], step / 2


def _power_sums(nodes: list[_Node], n: int, totals: range) -> list[Ball]:
    """Σ w·exp(θs − nψ) over the nodes, with s written as first + stride·i + j."""
    stride = math.isqrt(len(totals))
    strides = -(-len(totals) // stride)
    sums = arb_mat(strides, stride)
    for start in range(0, len(nodes), _CHUNK):
        long, short = [], []
        for theta, log_weight, psi in nodes[start : start + _CHUNK]:
            z, first = theta.exp(), (log_weight - n * psi + theta * totals[0]).exp()
            short.append(list(accumulate(repeat(z, stride - 1), mul, initial=ONE)))
            long.append(list(accumulate(repeat(short[-1][-1] * z, strides - 1), mul, initial=first)))
        sums += arb_mat(long).transpose() * arb_mat(short)
    return list(sums.entries()[: len(totals)])
