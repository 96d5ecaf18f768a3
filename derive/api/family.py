"""The public face of a family."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from itertools import product
from typing import Any

import mpmath
import sympy as sp

from derive import limits
from derive.api.arguments import (
    Conditions,
    Constants,
    Coords,
    Definitions,
    Expression,
    Expressions,
    Names,
    PriorLike,
    ScipyName,
)
from derive.certainty import Certainty
from derive.declaration import combine
from derive.declaration.convexity import Convexity
from derive.declaration.model import GivenDensity, Model, declare, restrict, with_scipy
from derive.declaration.natural_domain import SeveralRegions
from derive.errors import InvalidInput
from derive.evaluation.long_sums import LongSums
from derive.geometry.geometry import Geometry
from derive.inference.prior_mass import prior_mass
from derive.models.forms import likelihood_of
from derive.models.likelihood import Likelihood
from derive.models.priors import read_prior
from derive.numerics.domains.region import as_condition
from derive.public_calls import public
from derive.reports.display import Displayed
from derive.reports.document import Document, Equations, Paragraph
from derive.symbolic.arguments import parse, whole_number
from derive.symbolic.shared_parts import inner, parts, substitute
from derive.symbolic.symbols import real


class Family(Displayed):
    """An exponential family p(x | θ) = carrier(x)·exp(θ·statistic(x) − ψ(θ)), declared by ψ.

    Every mathematical argument is text or a sympy object; docs/families.md describes each keyword.

    >>> normal = Family("-a**2/(4*b) + log(-pi/b)/2", theta="a b")
    >>> normal.domain, normal.jeffreys
    (b < 0, 1/(2*(-b)**(3/2)))
    """

    @public
    def __init__(
        self,
        psi: Expression | None = None,
        theta: Names | None = None,
        domain: Conditions | None = None,
        *,
        natural_domain: Conditions | None = None,
        standard: Definitions | None = None,
        constants: Constants | None = None,
        x: Names | None = None,
        statistic: Expressions | None = None,
        carrier: Expression | None = None,
        support: Conditions | None = None,
        name: str | None = None,
        scipy: ScipyName | None = None,
    ) -> None:
        if psi is None:
            from derive.models.densities.log_partition import derived_psi

            psi, theta, found = derived_psi(theta, constants, x, statistic, carrier, support)
            natural_domain = found if natural_domain is None else natural_domain

        def declared(natural: Conditions | None) -> Model:
            model = declare(psi, theta, domain, natural, standard, constants, x, statistic, carrier, support, name)
            return with_scipy(model, scipy)

        try:
            self.model = declared(natural_domain)
        except SeveralRegions as error:
            if len(error.regions[0].theta) == 1:
                raise
            # A submodel lies in one of them. Any other use raises the error.
            self._undecided = error, [declared([m > 0 for m in region.positive]) for region in error.regions]
            self._own: dict[sp.Symbol, sp.Symbol] = {}
            return
        given = [theta, constants, standard, x, constants.values() if isinstance(constants, Mapping) else None]
        self._adopt_symbols(given)

    @cached_property
    def model(self) -> Model:
        raise self._undecided[0]

    def _adopt_symbols(self, given: list[Any]) -> None:
        own = {s.name: s for group in given for s in _flatten(group) if isinstance(s, sp.Symbol)}
        internal = [*self.model.theta, *self.model.standard.symbols, *self.model.natural.constants]
        self._own = {symbol: own[symbol.name] for symbol in internal if own.get(symbol.name, symbol) != symbol}

    @staticmethod
    @public
    def from_density(
        pdf: Expression,
        x: Names | None = None,
        parameters: Names | None = None,
        support: Conditions | None = None,
        domain: Conditions | None = None,
        *,
        constants: Constants | None = None,
        name: str | None = None,
        scipy: ScipyName | None = None,
    ) -> Family:
        """From a pdf or pmf as a textbook prints it, or a `sympy.stats` variable, in its own parameters.

        >>> family = Family.from_density("rate^x*exp(-rate)/factorial(x)", parameters="rate", support="x >= 0, integer")
        >>> family.psi, family.standard
        (exp(theta), {'rate': exp(theta)})
        """
        from derive.models.densities.from_density import from_density
        from derive.models.densities.random_variable import from_random_variable

        given = {"pdf": pdf, "x": x, "parameters": parameters, "support": support}
        if isinstance(pdf, sp.Basic) and any(hasattr(part, "pspace") for part in parts(pdf)):
            given = from_random_variable(pdf, constants) | {
                k: v for k, v in given.items() if k != "pdf" and k != "x" and v is not None
            }
        family = Family.__new__(Family)
        family.model = with_scipy(from_density(**given, domain=domain, constants=constants, name=name), scipy)
        family._adopt_symbols([given["parameters"], constants])
        return family

    def _derived(self, model: Model) -> Family:
        family = Family.__new__(Family)
        family.model, family._own = model, self._own
        return family

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key in ("model", "_own", "_undecided", "likelihood")}

    @property
    def geometry(self) -> Geometry:
        return self.likelihood.geometry

    @cached_property
    @public
    def likelihood(self) -> Likelihood:
        return likelihood_of(self.model)

    def present(self, value: Any) -> Any:
        """A result in the user's own symbols, if the family was declared with any."""
        own = _mapped(lambda entry: substitute([entry], self._own)[0], value) if self._own else value
        return _mapped(LongSums(), own)

    @property
    def name(self) -> str:
        return self.model.name

    @cached_property
    @public
    def certainty(self) -> Certainty:
        """How it is known that ψ is strictly convex. If looking for a proof finds a witness against it, this raises."""
        natural = self.model.natural
        proved = (
            not self.model.unspecified
            and not self.model.form
            and Convexity(self.model.psi, natural).prove_convex(natural)
        )
        return Certainty.PROVED if proved else Certainty.CHECKED

    @property
    def dimension(self) -> int:
        return len(self.model.theta)

    @property
    def theta(self) -> tuple[sp.Symbol, ...]:
        return self.present(self.model.theta)

    @property
    def psi(self) -> sp.Expr:
        self.model.require_full("ψ")
        return self.present(self.model.psi)

    @property
    def domain(self) -> sp.Basic:
        """Θ, as a condition on θ."""
        return self.present(as_condition(self.model.domain.positive))

    @property
    def natural_domain(self) -> sp.Basic:
        return self.present(as_condition(self.model.natural.positive))

    @property
    def standard(self) -> dict[str, sp.Expr]:
        """The textbook parameters, in θ."""
        return {name: self.present(value) for name, value in self.model.standard.scope.items()}

    @property
    def eta(self) -> tuple[sp.Expr, ...]:
        self.model.require_full("the mean parameter η")
        return self.present(self.geometry.eta)

    @property
    @public
    def g(self) -> sp.Matrix:
        return sp.Matrix(self.present(self.geometry.metric))

    @property
    @public
    def g_inv(self) -> sp.Matrix:
        return sp.Matrix(self.present(self.geometry.inverse_metric))

    @property
    @public
    def det_g(self) -> sp.Expr:
        return self.present(self.geometry.determinant)

    @property
    def T(self) -> sp.Array:
        return self.skewness("theta") if self.model.form else self.cumulants(3)

    @public
    def cumulants(self, order: int) -> sp.Array:
        """The derivatives of ψ of this order."""
        self.model.require_full("a derivative of ψ")
        order = whole_number(order, "order", 1, 2 * limits.ORDER)
        if self.dimension**order > limits.TENSOR_ENTRIES:
            raise InvalidInput(f"this tensor has more than the limit of {limits.TENSOR_ENTRIES} entries")
        return self.present(self.geometry.tensor(order, self.geometry.native))

    @property
    @public
    def jeffreys(self) -> sp.Expr:
        """√det g: Jeffreys' prior with respect to dθ, not normalised."""
        return self.present(self.geometry.jeffreys)

    @public
    def jeffreys_normaliser(self, digits: int | None = None) -> sp.Expr | mpmath.mpf:
        """∫ √det g dθ over Θ: an expression where there is a closed form and no digits are asked for, else a number."""
        return self.present(prior_mass(read_prior(self.likelihood, "jeffreys"), digits))

    @property
    @public
    def dual_potential(self) -> sp.Expr:
        """φ = θ·η − ψ, in θ."""
        self.model.require_full("the dual potential")
        return self.present(self.geometry.field.tidy(self.geometry.dual_potential))

    @public
    def symbols(self, coords: Coords = "standard") -> tuple[sp.Symbol, ...]:
        """The symbols in which results in these coordinates are written."""
        return self.present(self.geometry.coordinates(coords).symbols)

    @public
    def express(self, quantity: Expressions, coords: Coords = "standard") -> sp.Basic | tuple[sp.Expr, ...]:
        """The same expression, sequence, matrix or array, written in other coordinates.

        It is not transformed as a tensor or a density; `fisher` and `prior_density` do that.

        >>> import families
        >>> families.normal().express(families.normal().det_g, "standard")
        2*variance**3
        """
        frame, observed = self.geometry.frame(coords), self.model.observation.x if self.model.observation else ()
        scope = {x.name: x for x in observed} | self.geometry.scope
        return self.present(_mapped(lambda entry: frame.express(parse(entry, scope, "the quantity")), quantity))

    @public
    def fisher(self, coords: Coords = "standard") -> sp.Matrix:
        """The Fisher information with respect to these coordinates."""
        return sp.Matrix(self._tensor(coords, "information", 2).tolist())

    @public
    def skewness(self, coords: Coords = "standard") -> sp.Array:
        """T_ijk = E[∂_iℓ ∂_jℓ ∂_kℓ], whose indices refer to these coordinates.

        >>> import families
        >>> families.poisson().skewness()
        [[[rate**(-2)]]]
        """
        return self._tensor(coords, "skewness", 3)

    def _tensor(self, coords: Coords, name: str, rank: int) -> sp.Array:
        tensors = self.geometry.tensors(frame := self.geometry.frame(coords))
        written = cache(lambda index: self.present(frame.field.expression(getattr(tensors, name)(*index))))
        indices = product(range(self.dimension), repeat=rank)
        return sp.Array([written(tuple(sorted(index))) for index in indices], (self.dimension,) * rank)

    @public
    def prior_density(self, prior: PriorLike = "jeffreys", coords: Coords = "standard") -> sp.Expr:
        """A prior's density with respect to these coordinates, Jacobian included."""
        frame = self.geometry.frame(coords)
        volume = self.geometry.volume(frame)
        return self.present(frame.field.expression(frame.lift(read_prior(self.likelihood, prior).density) * volume))

    @public
    def kl(self, coords: Coords = "standard") -> sp.Expr:
        """D(p‖q), where p has the symbols of these coordinates and q has the same names followed by _q.

        >>> import families
        >>> families.poisson().kl()
        rate*log(rate/rate_q) - rate + rate_q
        """
        second = {symbol: real(f"{symbol.name}_q") for symbol in self.geometry.coordinates(coords).symbols}
        return self.present(self.likelihood.divergence_in(self.geometry.frame(coords), second))

    @property
    def density(self) -> sp.Expr:
        """p(x | θ), for a family declared with its statistic and carrier."""
        observation, form = self.model.observation, self.model.form
        if isinstance(form, GivenDensity):
            return self.present(self.model.density)
        if observation is None or observation.carrier is None:
            raise InvalidInput("the density needs the family's statistic and carrier")
        exponent = inner(form.theta if form else self.model.theta, observation.statistic)
        return self.present(observation.carrier * sp.exp(exponent - self.model.psi))

    @public
    def restrict(self, conditions: Conditions) -> Family:
        """Narrow Θ by inequalities in θ or the standard parameters. The natural domain stays."""
        return self._derived(restrict(self.model, conditions))

    @public
    def submodel(
        self, embedding: Definitions, parameters: Names, domain: Conditions | None = None, *, name: str | None = None
    ) -> Family:
        """The members whose standard or natural parameters are these expressions in new ones.

        >>> import families
        >>> families.normal().submodel({"mean": "t", "variance": "t^2"}, parameters="t", domain="t > 0").fisher()
        Matrix([[3/t**2]])
        """
        from derive.models.submodels import submodel, within_one

        if "model" in vars(self):
            model = submodel(self.geometry, embedding, parameters, domain, name)
        else:
            error, candidates = self._undecided
            model = within_one(candidates, error, embedding, parameters, domain, name)
        family = self._derived(model)
        family._adopt_symbols([parameters])
        return family

    @public
    def statistical_curvature(self, coords: Coords = "standard") -> sp.Expr:
        """Efron's γ² for one observation. It is zero exactly in an exponential family.

        >>> Family.from_density("1/(pi*(1 + (x - m)^2))", parameters="m").statistical_curvature()
        5/2
        """
        return self.present(self.geometry.frame(coords).express(self.likelihood.curvature()))

    @public
    def transform(
        self,
        of: Expression | None = None,
        *,
        x: Names | None = None,
        support: Conditions | None = None,
        standard: Definitions | None = None,
        name: str | None = None,
        scipy: ScipyName | None = None,
    ) -> Family:
        """The family of x such that of(x) follows this one; ψ stays. Without `of`, only the names change.

        >>> import families
        >>> families.normal().transform("log(x)", support="x > 0").model.observation.carrier
        1/x
        """
        self.model.require_full("transform()")
        return self._derived(with_scipy(combine.transform(self.model, of, x, support, standard, name), scipy))

    @public
    def __mul__(self, other: Family) -> Family:
        """The joint family of two independent observations."""
        if not isinstance(other, Family):
            return NotImplemented
        for factor in (self, other):
            factor.model.require_full("a product")
        return self._derived(combine.multiply(self.model, other.model))

    def document(self) -> Document:
        from derive.reports.family_steps import potential, standard, vector
        from derive.reports.sentences import own
        from derive.reports.steps import Equality, rows_of

        model, form = self.model, self.model.form
        if isinstance(form, GivenDensity):
            shown = [Equality("density", (), own("f(x)"), model.density)]
        else:
            shown = [*vector("theta", r"\theta", form.theta if form else ()), *potential(model), *standard(model)]
        rows = rows_of(shown)
        return [Paragraph(self.name), Equations(rows, condition=as_condition(self.model.domain.positive))]


def _flatten(group: Any) -> list[Any]:
    return list(group) if isinstance(group, Iterable | sp.MatrixBase) and not isinstance(group, str) else [group]


def _mapped(function: Any, value: Any) -> Any:
    if isinstance(value, sp.MatrixBase | sp.NDimArray):
        return value.applyfunc(function)
    if isinstance(value, list | tuple):
        return tuple(_mapped(function, entry) for entry in value)
    return value if hasattr(value, "_mpf_") and not isinstance(value, sp.Basic) else function(value)


def require_family(family: Family) -> Family:
    if not isinstance(family, Family):
        hint = f"; call it, as in {family.__name__}()" if callable(family) and hasattr(family, "__name__") else ""
        raise InvalidInput(f"an estimator needs a Family, not {type(family).__name__}{hint}")
    return family
