"""What a report or `derive show` says of the family itself, in the user's parameters."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import sympy as sp

from derive.declaration.model import Coordinates, Model
from derive.errors import NoClosedForm
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.geometry.symmetry import exchangeable, is_representative
from derive.models.priors import PriorDensity
from derive.numerics.domains.region import as_condition, as_inequality, margins_of
from derive.reports.document import Entry, Equations, Legend, Own, Sentence
from derive.reports.sentences import listed, own, say
from derive.reports.short_forms import length
from derive.reports.steps import Equality, Step, rows_of
from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.field import Field
from derive.symbolic.power_sums import with_index
from derive.symbolic.printing import name_parts
from derive.symbolic.rational_functions import TooLarge
from derive.symbolic.shared_parts import inner, parts, substitute

MOST_SKEWNESS_ENTRIES = 20  # more are too many to read
_LONGEST_DENSITY = 50
_KAPPA = sp.Symbol("kappa")
_FORM = r"$f(x) = h(x) \exp(\theta \cdot s(x) - \psi)$"


def vector(quantity: str, letter: str, values: Iterable[Any]) -> list[Equality]:
    entries = list(values)
    return [Equality(quantity, (i,), Entry(own(letter), (i,), len(entries)), v) for i, v in enumerate(entries)]


def potential(model: Model, psi: sp.Expr | None = None) -> list[Equality]:
    """ψ, with the sum or integral behind it written out."""
    psi = model.psi if psi is None else psi
    sums = dict.fromkeys(part for part in parts(psi) if isinstance(part, Cumulant))
    return [Equality("psi", (), own(r"\psi"), psi), *(Equality("kappa", (), call, call.definition()) for call in sums)]


def standard(model: Model) -> list[Equality]:
    pairs = enumerate(zip(model.standard.symbols, model.standard.values, strict=True))
    return [Equality("standard", (i,), symbol, value) for i, (symbol, value) in pairs if symbol != value]


class FamilySteps:
    def __init__(self, geometry: Geometry, frame: Frame) -> None:
        self.geometry, self.model, self.frame = geometry, geometry.model, geometry.named(frame)
        self.tensors, self.write = geometry.tensors(self.frame), self.frame.field.expression

    @cached_property
    def group(self) -> tuple[sp.Symbol, ...]:
        return exchangeable(self.frame)

    def block(self, equalities: Iterable[Equality], **further: Any) -> Equations:
        return Equations(rows_of(equalities), **{"frame": self.frame, "exchangeable": self.group, **further})

    def step(self, sentence: Sentence, equalities: list[Equality], **further: Any) -> Step:
        return Step(sentence, equalities, self.block(equalities, **further))

    @property
    def parameters(self) -> Any:
        symbols = self.frame.symbols
        if len(symbols) == 1:
            return symbols[0]
        return say("(@)", listed([symbols[0], "…", symbols[-1]] if len(self.group) == len(symbols) > 3 else symbols))

    # The model

    @cached_property
    def _density(self) -> sp.Expr | None:
        """As it was typed, or else as a textbook would print it. None where it is unknown or long."""
        model, frame, observation = self.model, self.frame, self.model.observation
        if model.density is not None and frame.coordinates == model.standard:
            return model.density
        if observation is None or observation.carrier is None or model.summed or self.geometry.bulky:
            return None
        bounds = [c for c in observation.conditions if c.is_Relational and c.rel_op not in ("==", "!=")]
        field = self.geometry.field_in(frame.coordinates, margins_of(bounds, "the support"))
        exponent = frame.rewrite(inner(model.theta, observation.statistic) - model.psi)
        with suppress(TooLarge):
            factors = sp.Mul.make_args(field.expression(field(sp.exp(exponent, evaluate=False))) * observation.carrier)
            powers, rest = sp.sift(factors, lambda factor: isinstance(factor, sp.exp), binary=True)
            density = sp.powsimp(sp.Mul(*rest), combine="exp") * sp.exp(field.tidy(sp.Add(*[p.exp for p in powers])))
            return density if length(density) <= _LONGEST_DENSITY else None
        return None

    def _domain(self) -> list[sp.Expr]:
        """What is positive, in the frame's symbols."""
        margins, ranges = list(map(self.frame.express, self.model.domain.positive)), list[sp.Expr]()
        with suppress(NoClosedForm):
            if self.frame.theta != self.model.theta:
                margins, ranges = self.geometry.image(self.frame, self.model.domain)
        kept: list[sp.Expr] = []
        for margin in sorted(dict.fromkeys([*ranges, *margins]), key=length):
            known = Field(kept)
            if all(isinstance(term.as_coeff_Mul()[1], sp.log) for term in sp.Add.make_args(margin)):
                margin = known.tidy(sp.exp(margin, evaluate=False) - 1)
            if known.sign(margin) <= 0:
                constant, factors = known(margin).factors()
                unsigned = [known.expanded(f) for f, power in factors if power % 2 and not known.signs.of_factor(f)]
                sign = sp.prod(known.signs.of_factor(f) or 1 for f, power in factors if power % 2) * sp.sign(constant)
                kept.append(sign * sp.Mul(*unsigned))
        for margin in kept[:]:
            if Field(other for other in kept if other != margin).sign(margin) > 0:
                kept.remove(margin)
        return kept

    def _where(self, moving: Iterable[sp.Basic] = ()) -> Sentence | None:
        """The support and the domain."""
        conditions: list[Any] = []
        if observation := self.model.observation:
            conditions += [
                say("@ a whole number" if len(whole) == 1 else "@ whole numbers", listed(whole))
                for whole in [observation.integer]
                if whole
            ]
            conditions += [say("@ an angle", x) for x in observation.angle]
            conditions += observation.conditions
        conditions += [*moving, *map(as_inequality, self._domain())]
        return say("for @", listed(_chained(_with_general_index(conditions)), " and ")) if conditions else None

    def _statistic_follows(self) -> bool:
        """Whether the statistic is one formula in each numbered component of an observation."""
        observation = self.model.observation
        if observation is None or len(observation.x) < len(self.group):
            return observation is None
        numbered = list(zip(observation.x, observation.statistic, self.group, strict=False))
        forms = {statistic.xreplace({x: observation.x[0]}) for x, statistic, _ in numbered}
        return len(forms) <= 1 and all(name_parts(x.name)[1] == name_parts(u.name)[1] for x, _, u in numbered)

    def _from_density(self, opening: Sentence) -> Iterator[Step | Legend]:
        model, frame, observation = self.model, self.frame, self.model.observation
        assert observation is not None
        rows = [*vector("theta", r"\theta", frame.theta), *vector("statistic", "s", observation.statistic)]
        rows += potential(model, frame.express(model.psi))
        group = self.group if self._statistic_follows() else ()
        if self._density is None:
            rows.append(Equality("carrier", (), own("h"), observation.carrier))
            yield self.step(say(f"@ {_FORM}, where", opening), rows, exchangeable=group, provided=self._where())
            yield Legend()
            return
        density, typed = [Equality("density", (), own("f(x)"), self._density)], self._density is model.density
        yield Step(
            opening, density, Equations(rows_of(density), provided=self._where(), frame=None if typed else frame)
        )
        yield Legend()
        words = (
            f"This is an exponential family, {_FORM}. Its natural parameter, statistic and log-partition function are"
        )
        yield self.step(say(words), rows, exchangeable=group)

    def _from_potential(self, opening: Sentence) -> Iterator[Step | Legend]:
        model, frame = self.model, self.frame
        rows = [*potential(model), *vector("statistic", "s", model.observation.statistic if model.observation else ())]
        declared = model.theta[0] if len(model.theta) == 1 else say("(@)", listed(model.theta))
        named = "" if name_parts(model.theta[0].name)[0] in ("theta", "θ") else r" $\theta$ = @ and"
        block = Equations(rows_of(rows), condition=as_condition(model.domain.positive))
        yield Step(say(f"@ {_FORM}, where{named}", opening, declared), rows, block)
        if frame.theta != model.theta:
            pairs = enumerate(zip(model.theta, frame.theta, strict=True))
            rows = [Equality("theta", (i,), axis, value) for i, (axis, value) in pairs if axis != value]
            yield Step(say("In terms of @,", self.parameters), rows, Equations(rows_of(rows)))
        elif rows := standard(model):
            yield Step(say("The usual parameters are"), rows, Equations(rows_of(rows)))
        yield Legend()

    def declaration(self, brief: bool = False) -> Iterator[Step | Sentence | Legend]:
        """From the density if it is known, and otherwise from ψ as it was declared. `brief` is for a terminal."""
        model, observation = self.model, self.model.observation
        lead = "The @ is" if brief else "We have $N$ independent observations with the @"
        whole = observation and len(observation.integer) == len(observation.x)
        opening = say(lead, "probability function" if whole else "density")
        known = observation and observation.carrier is not None and not model.summed
        yield from self._from_density(opening) if known else self._from_potential(opening)
        if model.summed:
            yield say("An index on @ denotes a derivative.", _KAPPA)
        if model.restricted and not brief:
            yield say("The restriction on the parameters binds the prior, and not the maximum-likelihood estimate.")

    def aims(self, target: Coordinates) -> list[Step]:
        """The definition of coordinates that the user made up."""
        geometry = self.geometry
        if target in (self.model.standard, geometry.native.coordinates, geometry.eta_coordinates):
            return []
        pairs = enumerate(zip(target.symbols, map(geometry.best_frame("standard").express, target.values), strict=True))
        rows = [Equality("target", (i,), symbol, value) for i, (symbol, value) in pairs if symbol != value]
        return [Step(say("In terms of the usual parameters, we estimate"), rows, Equations(rows_of(rows)))] * bool(rows)

    def sums(self) -> list[Step]:
        """What κ is, for an output that does not show ψ."""
        rows = potential(self.model, self.frame.express(self.model.psi))[1:] if self.model.summed else []
        return [Step(say("An index on @ denotes a derivative, where", _KAPPA), rows, Equations(rows_of(rows)))] * bool(
            rows
        )

    # The mean of the statistic

    @property
    def mean_letter(self) -> str:
        observation = self.model.observation
        return (
            "x"
            if observation
            and [s.name for s in observation.statistic if s.is_Symbol] == ["x"]
            and self.geometry.size == 1
            else "s"
        )

    @property
    def mean(self) -> Own:
        return own(rf"\bar {self.mean_letter}")

    def means(self, quantity: str, values: Iterable[sp.Expr]) -> list[Equality]:
        return vector(quantity, self.mean.latex, values)

    def mean_symbols(self) -> list[sp.Symbol]:
        size = self.geometry.size
        return [sp.Symbol(f"{self.mean_letter}bar" + f"_{i + 1}" * (size > 1), real=True) for i in range(size)]

    # The geometry

    def _entries(self, quantity: str, letter: str, rank: int, entry: Any, upper: bool = False) -> list[Equality]:
        size = self.geometry.size
        indices = combinations_with_replacement(range(size), rank)
        values = ((index, entry(*index)) for index in indices)
        return [Equality(quantity, i, Entry(own(letter), i, size, upper), self.write(v)) for i, v in values if v]

    def information(self) -> list[Equality]:
        return self._entries("information", "g", 2, self.tensors.information)

    def inverse(self) -> list[Equality]:
        if self.geometry.size == 1:
            return []
        determinant = Equality("determinant", (), own(r"\det g"), self.write(self.tensors.determinant))
        return [determinant, *self._entries("inverse_information", "g", 2, self.tensors.inverse, upper=True)]

    def skewness(self) -> list[Equality] | None:
        """None where it has too many entries."""
        indices = combinations_with_replacement(range(self.geometry.size), 3)
        if sum(is_representative(index, len(self.group)) for index in indices) > MOST_SKEWNESS_ENTRIES:
            return None
        return self._entries("skewness", "T", 3, self.tensors.skewness)

    def prior_density(self, prior: PriorDensity) -> sp.Expr:
        """With respect to the frame's coordinates."""
        frame = self.frame
        volume = sp.Pow(self.write(frame.determinant), prior.power, evaluate=False) if prior.power else sp.S.One
        factors = [
            frame.rewrite(prior.given),
            sp.exp(frame.rewrite(prior.tilt)),
            self.write(self.geometry.volume(frame)),
        ]
        return frame.field.tidy(sp.Mul(*factors, volume, evaluate=False))

    def geometry_steps(self, with_skewness: bool) -> Iterator[Step | Sentence]:
        one = self.geometry.size == 1
        if one:
            words = (
                r"With $\ell = \ln f$ and primes for derivatives in $u$ = @, the Fisher information "
                r"$g = \mathrm{E}[\ell'^2]$ of one observation is"
            )
        else:
            words = (
                r"Let $\ell = \ln f$, and let indices refer to the parameters $u$ = @. Entries of a tensor "
                r"that are not "
                r"listed are zero or follow by symmetry. The Fisher information "
                r"$g_{ij} = \mathrm{E}[\partial_i \ell\, \partial_j \ell]$ of one observation is"
            )
        yield self.step(say(words, self.parameters), self.information())
        if not one:
            words = "Its determinant, and its inverse, which is $N$ times the asymptotic covariance of the MLE, are"
            yield self.step(say(words), self.inverse())
        if with_skewness:
            third = self.skewness()
            definition = (
                r"$T = \mathrm{E}[\ell'^3]$"
                if one
                else r"$T_{ijk} = \mathrm{E}[\partial_i \ell\, \partial_j \ell\, \partial_k \ell]$"
            )
            ending = "is" if third else "has too many entries to list." if third is None else "vanishes."
            yield self.step(say(f"The skewness {definition} {ending}"), third or [])


def _with_general_index(conditions: list[Any]) -> list[Any]:
    """α_1 > 0, α_2 > 0 and α_3 > 0 as every α_i > 0."""
    kinds: dict[Any, list[Any]] = {}
    for condition in conditions:
        (symbol, *others) = condition.free_symbols or [None] if isinstance(condition, sp.Basic) else [None]
        numbered = symbol is not None and not others and name_parts(symbol.name)[1].isdigit()
        kinds.setdefault(
            substitute([condition], {symbol: with_index(symbol, "i")})[0] if numbered else condition, []
        ).append(condition)
    return [
        each for general, found in kinds.items() for each in ([say("every @", general)] if len(found) > 2 else found)
    ]


def _chained(conditions: list[Any]) -> list[Any]:
    """x > 0 and x < 1 as 0 < x < 1."""
    strict = [c for c in conditions if isinstance(c, sp.StrictGreaterThan | sp.StrictLessThan)]
    lower = {c.gts: c for c in strict if c.lts.is_number and c.gts.is_Symbol}
    upper = {c.lts: c for c in strict if c.gts.is_number and c.lts in lower}
    chains = {lower[x]: say("@ $<$ @ $<$ @", lower[x].lts, x, bound.gts) for x, bound in upper.items()}
    return [chains.get(condition, condition) for condition in conditions if condition not in upper.values()]
