"""Points and limits of θ in the user's own parameters, for messages."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import product

import sympy as sp

from derive.declaration.model import Coordinates, Model
from derive.evaluation.balls import Vector, finite, short
from derive.evaluation.on_balls import ball, lambdify
from derive.geometry.frame import Frame
from derive.numerics.cells import Approach, Cell, Limit, phrase
from derive.numerics.domains.region import as_inequality
from derive.numerics.tails.rays import Course, Ray
from derive.precision import working_bits
from derive.symbolic.printing import is_word, mathematics, name_parts
from derive.symbolic.shared_parts import holds, symbols_in, tree_size

_LONGEST = 24  # leaves of θ in the user's parameters; a longer one would swamp a title
_FEW = 3  # parameters; with more, θ is never that short, and finding it takes time


def noun(symbol: sp.Symbol) -> str:
    """the shape, but α and rate_1."""
    return "the " * (is_word(symbol.name) and not name_parts(symbol.name)[1]) + mathematics(symbol)


class Wording:
    def __init__(self, model: Model, eta: tuple[sp.Expr, ...], frame: Callable[[], Frame]) -> None:
        """`frame` gives the standard parameters, if θ has a closed form in them, and otherwise θ."""
        self.model, self._eta, self._frame = model, eta, frame
        self._ends = cache(self._ends_of)

    @cached_property
    def natural(self) -> str:
        """θ = (mean/variance, −1/(2 variance))."""
        theta, standard = self.model.theta, self.model.standard
        if set(theta) == set(standard.values):
            names = dict(zip(standard.values, standard.symbols, strict=True))
            return ", ".join(mathematics(names[axis]) for axis in theta)
        if len(theta) > _FEW or sum(map(tree_size, values := self._frame().theta)) > _LONGEST:
            return "the natural parameters"
        written = ", ".join(map(mathematics, values))
        return "θ = " * ("θ" not in written) + (f"({written})" if len(values) > 1 else written)

    def coordinates(self, chosen: Coordinates) -> str:
        """Those that the user made up are given by their meaning, since their names may have another."""
        if chosen.symbols == chosen.values == self.model.theta:
            return self.natural
        if chosen == self.model.standard or chosen.values == self._eta:
            return ", ".join(map(mathematics, chosen.symbols))
        return ", ".join(mathematics(self._frame().express(value)) for value in chosen.values)

    def prior(self, label: str) -> str:
        """The theta of uniform-theta is not a parameter that the user has called so."""
        meanings = {"uniform-theta": ("θ", "the natural parameter"), "uniform-eta": ("η", "the mean of the statistic")}
        letter, meaning = meanings.get(label, ("", ""))
        taken = any(
            mathematics(s) == letter and s not in self.model.theta[: letter == "θ"] for s in self.model.standard.symbols
        )
        return f"uniform in {meaning}" if taken else label

    def point(self, theta: Vector) -> str:
        standard = self.model.standard
        values = self.model.natural.function(standard.values)(*theta)
        if not finite(values):
            return self.model.natural.describe(theta)
        return ", ".join(f"{symbol} = {short(value)}" for symbol, value in zip(standard.symbols, values, strict=True))

    def domain(self) -> str:
        """The restrictions that were put on the natural domain."""
        return ", ".join(mathematics(as_inequality(self._frame().express(m))) for m in self.model.restrictions)

    def approach(self, way: Approach) -> str:
        """the rate → 0, with the shape near 0."""
        if not {limit.axis for limit in way.limits} <= set(self.model.theta):
            return str(way)
        ends = [(*end, limit.slowly) for limit in way.limits for end in self._ends(limit, len(way.limits) == 1)]
        for axis, value in way.held:
            what, written = next(self._following(axis), (self._frame().express(axis), axis))
            ends.append((_subject(what), mathematics(written.subs(axis, value).evalf(4)), True))
        return phrase(list(dict.fromkeys(ends)))

    def _following(self, axis: sp.Symbol) -> Iterator[tuple[sp.Symbol, sp.Expr]]:
        """The parameters that depend on this axis alone."""
        others = set(self.model.theta) - {axis}
        return (pair for pair in self.model.standard.meaning.items() if symbols_in(pair[1]) & {axis, *others} == {axis})

    def _ends_of(self, limit: Limit, alone: bool) -> list[tuple[str, str]]:
        """A parameter that depends on several axes has a limit of its own only while the others are held."""
        axis, end, theta = limit.axis, limit.end, set(self.model.theta)
        if not symbols_in(end):
            bounds = (None, None) if end.is_infinite else (None, end) if limit.side > 0 else (end, None)
            line = Limit(Cell((axis,), (bounds,), ()), 0, limit.side)
            for symbol, value in self._following(axis):
                if (reached := _reached(line, value)) is not None:
                    return [(noun(symbol), mathematics(reached))]
        if alone and set(limit.cell.axes) == theta and len(theta) <= 2 * _FEW:
            moving = [
                (s, _reached(limit, value)) for s, value in self.model.standard.meaning.items() if value.has(axis)
            ]
            if found := [(noun(s), mathematics(reached)) for s, reached in moving if reached in (sp.oo, -sp.oo)]:
                return found
        frame = self._frame()
        what, place = frame.express(axis), end if end.is_infinite else frame.express(end)
        if symbols_in(end) and tree_size(gap := frame.express(limit.side * (end - axis))) < tree_size(what):
            factor, what = gap.as_coeff_Mul()
            what, place = (1 / what, factor * sp.oo) if (1 / what).is_Symbol else (what, sp.S.Zero)
        if tree_size(what) + tree_size(place) > _LONGEST / 2:
            return [("the parameters", "the boundary of their domain")]
        if what.func == place.func == sp.log:
            what, place = what.args[0], place.args[0]
        return [(_subject(what), mathematics(place))]

    def box_around(self, theta: Vector) -> str | None:
        """Bounds on each parameter that keep clear of the boundary, as an example of a restriction."""
        standard, domain = self.model.standard, self.model.domain
        if len(theta) > _FEW or holds(sp.atan2, *standard.values) or (frame := self._frame()).coordinates != standard:
            return None
        with working_bits(128):
            centre = [float(value) for value in domain.function(standard.values)(*theta)]
            for ratio, digits in ((10, 1), (2, 2), (1.1, 3)):
                box = [sorted(float(f"{x * scale:.{digits}g}") for scale in (1 / ratio, ratio)) for x in centre]
                box = [[-1.0, 1.0] if abs(x) < 1e-30 else ends for x, ends in zip(centre, box, strict=True)]
                corners = [lambdify(frame.symbols, frame.theta)(*map(ball, map(sp.Rational, c))) for c in product(*box)]
                if all(finite(corner) and domain.side(corner) > 0 for corner in corners):
                    return ", ".join(f"{a:g} < {s} < {b:g}" for s, (a, b) in zip(standard.symbols, box, strict=True))
        return None


def _subject(expression: sp.Expr) -> str:
    return noun(expression) if expression.is_Symbol else mathematics(expression)


def _reached(limit: Limit, value: sp.Expr) -> sp.Expr | None:
    """The limit of a function of θ, if it is the same wherever the other axes are held."""
    cell = limit.cell
    if not symbols_in(value, *cell.gaps()) <= set(cell.axes):
        return None
    sides = tuple(limit.side * (level == limit.level) for level in range(len(cell.axes)))
    found = Ray(cell, Course(sides, (0,) * len(sides)), [value]).limit()
    return None if found is None or symbols_in(found) else found
