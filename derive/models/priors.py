"""A prior as a density with respect to dθ, and its smooth pieces."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from derive.declaration.model import Coordinates, read_constants
from derive.errors import InvalidInput, suggestion
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.models.likelihood import Likelihood
from derive.numerics.cells import Cell
from derive.numerics.domains.features import fixed_features
from derive.numerics.domains.pieces import require_real, smooth_pieces
from derive.numerics.domains.region import Region
from derive.symbolic.arguments import parse, parse_list
from derive.symbolic.matrices import eliminate
from derive.symbolic.rational_functions import Ratio
from derive.symbolic.shared_parts import parts, substitute, symbols_in

NAMES = ["jeffreys", "uniform-theta", "uniform-eta", "uniform-standard"]
_MAX_COMPONENTS = 64
_FEW_AXES = 3


@dataclass(frozen=True)
class Prior:
    """A density, which need be neither normalised nor proper, with respect to the coordinates `coords`.

    `constants` names hyperparameters, as for a family.

    >>> import derive, families
    >>> prior = Prior("p**(a - 1)*(1 - p)**(b - 1)", coords="standard", constants="a b")
    >>> derive.projected_bayes(families.bernoulli(), prior).formula("standard")[0]
    (N*p + a)/(N + a + b)
    """

    density: str | sp.Expr | float
    coords: str | Mapping[str, str | sp.Expr] = "theta"
    constants: str | Sequence[str] | Mapping[str, str | sp.Expr | float] | None = None

    @staticmethod
    def conjugate(n0: str | sp.Expr | float, mean0: str | sp.Expr | float | Sequence[str | sp.Expr | float]) -> Prior:
        """exp(n0 (θ·mean0 − ψ)) dθ: what n0 earlier observations with that mean would leave."""
        return Prior(_Conjugate(n0, mean0))

    @staticmethod
    def unspecified(name: str = "w") -> Prior:
        """An arbitrary smooth density w(θ), for expansions."""
        if not isinstance(name, str) or not name.isidentifier():
            raise InvalidInput("the name of an unspecified prior must be letters, digits and underscores, such as 'w'")
        return Prior(sp.Function(name, positive=True))


@dataclass(frozen=True)
class _Conjugate:
    n0: Any
    mean0: Any


@dataclass(frozen=True)
class Piece:
    """A cell in which the prior is smooth, with `given` and any observables freed of their corners."""

    cell: Cell
    given: sp.Expr
    observables: tuple[sp.Expr, ...] = ()


@dataclass(frozen=True)
class PriorDensity:
    """w(θ) = given · exp(tilt) · (det g)**power. Only `given` can have corners, zeros or bumps."""

    likelihood: Likelihood
    label: str
    given: sp.Expr = sp.S.One
    tilt: sp.Expr = sp.S.Zero
    power: sp.Rational = sp.S.Zero
    constants: tuple[sp.Symbol, ...] = ()

    @property
    def geometry(self) -> Geometry:
        return self.likelihood.geometry

    @cached_property
    def density(self) -> sp.Expr:
        volume = sp.Pow(self.geometry.determinant, self.power, evaluate=False) if self.power else sp.S.One
        derived = self.geometry.field.tidy(sp.Mul(sp.exp(self.tilt), volume, evaluate=False))
        return self.geometry.local_field.tidy(self.given * derived) if derived != 1 else self.given

    @cached_property
    def over_jeffreys(self) -> PriorDensity:
        """ρ = w/√det g of Section V."""
        return replace(self, power=self.power - sp.S.Half)

    def on(self, likelihood: Likelihood) -> PriorDensity:
        """Jeffreys' prior follows the likelihood. A Jacobian of η stays what it was."""
        if self.power == sp.S.Half or not self.power:
            return replace(self, likelihood=likelihood)
        return PriorDensity(likelihood, self.label, self.density, constants=self.constants)

    def score(self, frame: Frame) -> list[Ratio]:
        """∂_i ln w."""
        tilt = frame.lift(self.tilt)
        score = [own + frame.d(tilt, i) for i, own in enumerate(frame.log_gradient(frame.lift(self.given)))]
        if not self.power:
            return score
        return [own + volume * (2 * self.power) for own, volume in zip(score, frame.jeffreys_score, strict=True)]

    def logarithm(self, given: sp.Expr | None = None) -> sp.Expr:
        """ln w, or the same with one piece or component as `given`, in a form that cannot overflow."""
        terms, plain = [self.tilt], []
        for factor in sp.Mul.make_args(self.given if given is None else given):
            base, exponent = factor.as_base_exp()
            if base is sp.E:
                terms.append(exponent)
            elif not exponent.is_Integer:
                terms.append(exponent * sp.log(base, evaluate=False))
            else:
                plain.append(factor)
        terms.append(sp.log(sp.Mul(*plain), evaluate=sp.Mul(*plain) == 1))
        if self.power:
            terms.append(self.power * sp.log(self.geometry.determinant, evaluate=self.geometry.determinant == 1))
        return sp.Add(*terms)

    @cached_property
    def region(self) -> Region:
        domain = self.geometry.model.domain
        return replace(domain, constants=(*domain.constants, *self.constants)) if self.constants else domain

    @cached_property
    def pieces(self) -> list[Piece]:
        return self.pieces_for(())

    def pieces_for(self, observables: Sequence[sp.Expr]) -> list[Piece]:
        """Cut wherever the prior or an observable is not smooth. Where the prior is zero there is no piece."""
        pieces = smooth_pieces(self.region, self.geometry.local_field, [self.given, *observables])
        return [Piece(cell, given, tuple(rest)) for cell, (given, *rest) in pieces if given != 0]

    @cached_property
    def between_zeros(self) -> list[Piece]:
        """The pieces, also cut wherever the prior vanishes, if that is in finitely many known places."""
        factors = {f: None for piece in self.pieces for f in sp.Mul.make_args(piece.given) if not f.is_positive}
        try:
            return self.pieces_for([sp.log(factor, evaluate=False) for factor in factors]) if factors else self.pieces
        except InvalidInput:
            return self.pieces

    @property
    def assumed(self) -> tuple[sp.Expr, ...]:
        """The pieces are those for symbolic constants at which all of these are positive."""
        return self.pieces[0].cell.assumed if self.region.constants and not self.given.has(AppliedUndef) else ()

    @cached_property
    def smooth(self) -> bool:
        """Whether one formula holds on all of Θ."""
        return [piece.cell.bounds for piece in self.pieces] == [cell.bounds for cell in self.region.cells]

    @cached_property
    def bends(self) -> list[tuple[int, float, float]]:
        """Where ψ turns, and so det g may have a narrow bump: the index in θ, the position and the width."""
        theta, psi = self.geometry.theta, self.geometry.model.psi
        return fixed_features(psi, theta) if self.power and len(theta) <= _FEW_AXES else []

    def components(self, piece: Piece) -> list[sp.Expr]:
        """The piece as a sum of positive terms. Each bump of a mixture then gets its own peak and scale."""
        choices: list[tuple[sp.Expr, ...]] = []
        for factor in sp.Mul.make_args(piece.given):
            terms = sp.Add.make_args(factor)
            mixture = not factor.is_polynomial() and all(self.geometry.local_field.sign(term) > 0 for term in terms)
            room = sp.prod(map(len, choices)) * len(terms) <= _MAX_COMPONENTS
            choices.append(terms if mixture and room else (factor,))
        return [sp.Mul(*chosen) for chosen in product(*choices)]


def read_prior(likelihood: Likelihood, prior: Any) -> PriorDensity:
    """From whatever a user may pass as a prior."""
    if isinstance(prior, str) and prior.strip().lower() in NAMES:
        name = prior.strip().lower()
        if name == "jeffreys":
            return PriorDensity(likelihood, name, power=sp.S.Half)
        return replace(read_prior(likelihood, Prior(1, name.removeprefix("uniform-"))), label=name)
    try:
        weight = _read(likelihood, prior if isinstance(prior, Prior) else Prior(prior))
    except InvalidInput as error:
        if isinstance(prior, str) and (hint := suggestion(prior, NAMES)):
            raise InvalidInput(f"unknown prior {prior!r}{hint}") from error
        raise
    if symbols_in(weight.given) or not weight.given.is_positive:
        _require_density(weight)
    return weight


def _read(likelihood: Likelihood, prior: Prior) -> PriorDensity:
    geometry = likelihood.geometry
    if isinstance(prior.density, _Conjugate):
        return _conjugate(likelihood, prior.density)
    if isinstance(prior.density, sp.FunctionClass):
        return PriorDensity(likelihood, str(prior.density(*geometry.theta)), prior.density(*geometry.theta))
    coordinates, constants = geometry.coordinates(prior.coords), read_constants(prior.constants)
    meaning = geometry.scope | coordinates.scope
    if shared := constants.keys() & meaning.keys():
        raise InvalidInput(f"the prior's constant {shared.pop()} is already a name of the family")
    given = _complements_apart(geometry, parse(prior.density, meaning | constants, "the prior"))
    shown = prior.density if isinstance(prior.density, str) else str(prior.density)
    label = f"({' '.join(shown.split())}) {' '.join(f'd{symbol}' for symbol in coordinates.symbols)}"
    weight = PriorDensity(likelihood, label, given, constants=tuple(v for v in constants.values() if v.is_Symbol))
    flat = uniform_in(likelihood, coordinates)
    return replace(weight, given=given * flat.given, power=flat.power)


def uniform_in(likelihood: Likelihood, coordinates: Coordinates) -> PriorDensity:
    """The Jacobian of the coordinates."""
    geometry = likelihood.geometry
    if coordinates.values in (geometry.eta, geometry.theta):
        return PriorDensity(likelihood, "", power=sp.Integer(coordinates.values == geometry.eta))
    field = geometry.field
    volume = eliminate(geometry.native.jacobian([field(value) for value in coordinates.values]), invert=False)[0]
    return PriorDensity(likelihood, "", field.expression(volume * geometry.orientation(coordinates)))


def _complements_apart(geometry: Geometry, given: sp.Expr) -> sp.Expr:
    """1 − p as a quotient in θ, since far out the difference loses as many digits as θ is large."""
    fractions = [
        part
        for part in parts(given)
        if part.is_Add and part.args[0].is_Number and part.has(sp.exp)
        if all(sp.denom(term).is_Add for term in part.args[1:])
    ]
    quotients = {part: tidy for part in fractions if not sp.numer(tidy := geometry.field.tidy(part)).has(sp.Add)}
    return substitute([given], quotients)[0] if quotients else given


def _conjugate(likelihood: Likelihood, prior: _Conjugate) -> PriorDensity:
    geometry = likelihood.geometry
    components = len(likelihood.expected)
    given = [prior.n0, *(prior.mean0 if isinstance(prior.mean0, list | tuple) else [prior.mean0])]
    free = sorted({s for value in given if isinstance(value, sp.Basic) for s in value.free_symbols}, key=str)
    own = {s.name: sp.Symbol(s.name, real=True, positive=s.is_positive) for s in free}
    scope = own | dict(geometry.model.constants)
    n0, mean0 = parse(prior.n0, scope, "n0"), parse_list(prior.mean0, scope, "mean0")
    if len(mean0) != components:
        raise InvalidInput(f"mean0 has {len(mean0)} components, but the family has {components}")
    tilt = likelihood.log(n0, mean0)
    constants = tuple(symbol for name, symbol in own.items() if scope[name] is symbol)
    return PriorDensity(likelihood, f"conjugate(n0={n0}, mean0={mean0})", tilt=tilt, constants=constants)


def _require_density(weight: PriorDensity) -> None:
    if weight.given.has(AppliedUndef):
        return
    if not weight.pieces:
        raise InvalidInput("the prior is zero throughout the domain")
    for piece in weight.pieces:
        require_real(weight.region, weight.geometry.local_field, piece.cell, piece.given, "the prior", positive=True)
