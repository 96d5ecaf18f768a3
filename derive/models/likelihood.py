"""The likelihood: all that estimators, series, posteriors and risks may ask of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import sympy as sp

from derive.evaluation.balls import ZERO, Ball, Vector, finite, solve, square
from derive.expansions.calculus import Calculus, Density, Element
from derive.expansions.moments import Moments
from derive.expansions.series import Expander, Expanding, Terms, expand
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.numerics.optimize.minimise import Objective
from derive.numerics.optimize.newton import refine_root
from derive.precision import working_bits
from derive.symbolic.field import Field
from derive.symbolic.shared_parts import inner, parts, substitute, symbols_in
from derive.symbolic.symbols import N

Member: TypeAlias = Callable[[Sequence[sp.Expr]], Sequence[sp.Expr]]  # from functions of θ to their values at it


class Place(Enum):
    INTERIOR = "interior"
    ATOM = "on the boundary of the convex support, where the likelihood is bounded"
    EDGE = "on the boundary of the convex support, where the likelihood is unbounded"
    GAP = "inside the convex support, but not the mean of any member: the family is not steep"
    OUTSIDE = "outside the convex support"
    NO_PEAK = "where the likelihood has no one maximum"


class Located(NamedTuple):
    place: Place
    theta: list[Ball]  # rough; where the search ended, if the mean is not interior
    others: Sequence[list[Ball]] = ()  # lower peaks
    remark: str = ""  # why there is no maximum, or in what sense this is one
    inland: Sequence[list[Ball]] = ()  # moderate points on the way, where the likelihood rises out of the domain


def magnitude(*expressions: sp.Expr) -> float:
    """The logarithm of the largest numerator or denominator written in the expressions."""
    numbers = [part for part in parts(*expressions) if part.is_Rational]
    return max((0.7 * max(abs(number.p), number.q).bit_length() for number in numbers), default=0.0)


def reach_for(log_scale: float, least: int = 256) -> int:
    """A distance, in logarithmic coordinates, far beyond anything that happens at this scale."""
    reach = least
    while reach < 8 * (log_scale + 3):
        reach *= 2
    return reach


class Likelihood(ABC):
    """ln f(data | θ) = Σ weight_j(data)·term_j(θ), apart from the carrier.

    The data are N and the summaries in `mean`. They stay symbols, so each expression is built once for all samples.
    """

    is_concave: bool  # in θ, so that it has one peak and adds none to a log-concave prior
    has_expectations = True  # so that the information is the expected one
    time: sp.Expr | None = None  # at which every unit is censored
    has_mean = True  # the summaries are the mean of a statistic, and not the observations themselves
    terms: tuple[sp.Expr, ...]

    def __init__(self, geometry: Geometry, summaries: int) -> None:
        self.geometry, self.model, self.theta = geometry, geometry.model, geometry.theta
        self.mean = tuple(sp.Dummy(f"x{i + 1}", real=True) for i in range(summaries))
        self.data = (N, *self.mean)
        self.scale = magnitude(*self.terms, *self.model.domain.positive)

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self.model,)

    @abstractmethod
    def weights(self, n: sp.Expr, mean: Sequence[sp.Expr]) -> list[sp.Expr]: ...

    def log(self, n: sp.Expr, mean: Sequence[sp.Expr]) -> sp.Expr:
        return n * inner(self.weights(sp.S.One, mean), self.terms)

    @abstractmethod
    def divergence(self, first: Member, second: Member) -> sp.Expr:
        """D(first ‖ second) for one observation."""

    @abstractmethod
    def sampling_moments(self, calculus: Calculus) -> Moments:
        """Of the MLE about the truth. They follow from the joint cumulants of the derivatives of `log`."""

    @abstractmethod
    def adjusted_series(self, calculus: Calculus, adjustment: Callable[[], Sequence[Element]]) -> Expander:
        """Of the root of the score plus an adjustment."""

    @abstractmethod
    def bayes_series(self, calculus: Calculus, prior: Density, projected: bool) -> Expander:
        """Of the projected Bayes estimate, or else of the posterior mean of each function."""

    def expand(self, make: Expanding, frame: Frame, quantity: str, functions: Sequence[sp.Expr], order: int) -> Terms:
        return expand(make, self.geometry, frame, quantity, functions, order)

    def curvature(self) -> sp.Expr:
        """Efron's γ²."""
        return sp.S.Zero

    def require_expectations(self, what: str) -> None:  # noqa: B027
        """Raises where the model does not say how the data came about."""

    def needs(self, rank: int) -> list[sp.Expr]:
        """What must be positive for the cumulants with this many derivatives in all to be finite."""
        return []

    @property
    def summed(self) -> bool:
        """Whether each value of the likelihood or of the information costs a sum or an integral."""
        return self.model.summed

    @property
    def expected(self) -> tuple[sp.Expr, ...]:
        """The expectations of the summaries, in θ."""
        return self.geometry.eta

    def density_at(self, x: sp.Expr) -> sp.Expr:
        """Without a mean: the density of one observation, in θ."""
        raise NotImplementedError

    def typical_rows(self) -> tuple[sp.Expr, ...]:
        """Without a mean: some observations that a member might give."""
        raise NotImplementedError

    def terms_for(self, n: sp.Expr, mean: Sequence[sp.Expr]) -> tuple[sp.Expr, ...]:
        """Where they hold the data."""
        return self.terms

    @property
    @abstractmethod
    def objective(self) -> Objective:
        """−log/N, with the summaries as its parameters."""

    @abstractmethod
    def locate(self, mean: Sequence[sp.Expr | Ball], log_scale: float, start: Vector | None = None) -> Located:
        """Roughly where it is largest. `log_scale` bounds how finely the mean is given."""

    @property
    @abstractmethod
    def unrestricted(self) -> Self:
        """The same on the whole natural domain, since the MLE knows nothing of a restriction."""

    @cached_property
    def start(self) -> list[Ball]:
        natural = self.model.natural
        if self.model.summed and not natural.positive:  # elsewhere a long sum has all its weight at one end
            return [ZERO] * self.geometry.size
        with working_bits(64):
            return natural.place(natural.cells[0], [0.25 + 0.0625 * k for k in range(self.geometry.size)])

    def reach(self, log_scale: float) -> int:
        """Less generous where each value of ψ costs a sum, whose precision would have to match."""
        return reach_for(log_scale, 64 if self.summed else 256)

    def refine(self, mean: Sequence[sp.Expr | Ball], start: Vector, bits: int) -> list[Ball]:
        return refine_root(self.objective.stationarity(mean), start, bits)

    def encloses(self, mean: Vector, theta: Vector) -> bool:
        """Whether the balls are proved to hold θ, by one step of the interval Newton method (Moore, 1966)."""
        jet, middle = self.objective.bind(self.objective.jet[1:], mean).plain, [x.mid() for x in theta]
        step = solve(square(jet(*theta)[len(theta) :]), jet(*middle)[: len(theta)])
        return finite(step) and all(x.contains(m - s) for x, m, s in zip(theta, middle, step, strict=True))

    def divergence_in(self, frame: Frame, second: Mapping[sp.Symbol, sp.Symbol]) -> sp.Expr:
        """D(p‖q) in its textbook form, with p in the frame's symbols and q in the `second` ones."""
        back = {other: symbol for symbol, other in second.items()}

        def oracle(factor: sp.Expr) -> int:
            mixed = symbols_in(factor) & back.keys() and symbols_in(factor) & second.keys()
            return 0 if mixed else frame.field.sign(substitute([factor], back)[0])

        def first(functions: Sequence[sp.Expr]) -> list[sp.Expr]:
            return list(map(frame.express, functions))

        return Field((), oracle).tidy(self.divergence(first, lambda functions: substitute(first(functions), second)))
