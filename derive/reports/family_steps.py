"""The steps of a derivation, and those about the family itself. Equation numbers are Takeuchi's."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from derive.declaration.model import Model
from derive.geometry.frame import Frame
from derive.geometry.geometry import Geometry
from derive.numerics.domains.region import as_condition, as_inequality
from derive.reports.document import Document, Equations, Label, Own, Sentence
from derive.reports.notation import listed, own, say
from derive.symbolic.cumulant_function import Cumulant
from derive.symbolic.shared_parts import parts
from derive.symbolic.symbols import N

MAX_LISTED_T = 4  # dimensions; beyond it T has too many entries to read


@dataclass(frozen=True)
class Equality:
    """The entry `index`, counted from 0, of a `quantity`. A series has the tuple of its coefficients as `value`."""

    quantity: str
    index: tuple[int, ...]
    label: Label
    value: Any


@dataclass(frozen=True)
class Step:
    """A sentence and the equalities that it introduces. The symbols in `hats` stand for an estimate."""

    sentence: Sentence
    equalities: Sequence[Equality]
    estimator: str | None = None
    hats: Sequence[sp.Symbol] = ()
    accent: str = "hat"
    condition: sp.Basic = sp.true
    n: sp.Symbol = N

    def document(self) -> Document:
        rows = [(equality.label, equality.value) for equality in self.equalities]
        return [self.sentence, *[Equations(rows, self.hats, self.condition, self.accent, self.n)] * bool(rows)]


def indexed(template: str, index: Sequence[int], size: int) -> Own:
    """The template with the index in place of #. A vector of one entry has none."""
    if size == 1 and len(index) == 1:
        template = template.replace("_{#}", "").replace("^{#}", "")
    return own(template.replace("#", ("," if size > 9 else "").join(str(i + 1) for i in index)))


def vector(quantity: str, template: str, values: Iterable[Any]) -> list[Equality]:
    entries = list(values)
    return [Equality(quantity, (i,), indexed(template, [i], len(entries)), v) for i, v in enumerate(entries)]


def potential(model: Model) -> list[Equality]:
    """ψ, with the sum or integral behind it written out."""
    sums = dict.fromkeys(part for part in parts(model.psi) if isinstance(part, Cumulant))
    return [
        Equality("psi", (), own(r"\psi"), model.psi),
        *(Equality("kappa", (), call, call.definition()) for call in sums),
    ]


def standard(model: Model) -> list[Equality]:
    pairs = enumerate(zip(model.standard.symbols, model.standard.values, strict=True))
    return [Equality("standard", (i,), symbol, value) for i, (symbol, value) in pairs if symbol != value]


def cumulants(geometry: Geometry, frame: Frame, order: int) -> list[Equality]:
    """The distinct entries of η, g or T. Tensors leave out their zeros."""
    quantity, letter = [("eta", r"\eta"), ("g", "g"), ("T", "T")][order - 1]
    entries = geometry.cumulants(order, frame).items() if order < 3 or geometry.size <= MAX_LISTED_T else ()
    return [Equality(quantity, i, indexed(letter + "_{#}", i, geometry.size), v) for i, v in entries if v != 0]


def inverse(frame: Frame) -> list[Equality]:
    """g^ij, and det g."""
    write, size = frame.field.expression, len(frame.symbols)
    entries = [((i, j), write(frame.inverse_metric[i][j])) for i in range(size) for j in range(i, size)]
    return [
        *(Equality("g_inv", index, indexed("g^{#}", index, size), value) for index, value in entries if value != 0),
        Equality("det_g", (), own(r"\det g"), write(frame.determinant)),
    ]


def declaration(model: Model, citation: str) -> Iterator[Step]:
    one = len(model.theta) == 1
    named = r" The natural parameter $\theta$ is written @." if one else r" The natural parameters $\theta^i$ are @."
    named = "" if [symbol.name for symbol in model.theta] in (["theta"], ["θ"]) else named
    yield Step(
        say(
            r"An observation has the density $\mathsf{h}(x) \exp(\theta^i \mathsf{s}_i(x) - \psi(\theta))$, summed "
            rf"over repeated indices{citation}.{named} On the domain $\Theta$"
            + ("" if model.domain.positive else ", which is the whole " + ("line" if one else "space"))
            + ", the log-partition function is",
            listed(model.theta),
        ),
        potential(model),
        condition=as_condition(model.domain.positive),
    )
    if model.summed:
        yield Step(say(r"Below, indices on $\kappa$ denote its derivatives, which are cumulants of the statistic."), [])
    if model.restricted:
        whole = listed(map(as_inequality, model.natural.positive)) or "no bounds"
        yield Step(
            say(r"The prior lives on $\Theta$, and the projection on the natural domain, which has @.", whole), []
        )
    if observation := model.observation:
        rows = vector("statistic", r"\mathsf{s}_{#}", observation.statistic)
        if observation.carrier is None:
            yield Step(say("The sufficient statistic is"), rows)
        else:
            carrier = Equality("carrier", (), own(r"\mathsf{h}"), observation.carrier)
            yield Step(say("The sufficient statistic and the carrier are"), [*rows, carrier])
    if rows := standard(model):
        yield Step(say("In the usual parametrisation,"), rows)


def geometry_steps(geometry: Geometry, frame: Frame) -> Iterator[Step]:
    if frame.theta != geometry.theta:
        yield Step(
            say(
                r"We write everything in @; indices and $\partial_i$ still refer to $\theta$, where",
                listed(frame.symbols),
            ),
            vector("theta", r"\theta^{#}", frame.theta),
        )
    yield Step(
        say(r"The expectation parameter $\eta_i = \partial_i \psi$ is the mean of the statistic (Section II):"),
        cumulants(geometry, frame, 1),
    )
    distinct = " Of a symmetric tensor we list the distinct entries that are not zero:" * (geometry.size > 1)
    yield Step(
        say(
            r"Differentiating again gives the Fisher information $g_{ij} = \partial_i \partial_j \psi$"
            + ("." if distinct else ":")
            + distinct
        ),
        cumulants(geometry, frame, 2),
    )
    yield Step(say("Its inverse and its determinant are"), inverse(frame))
    third = cumulants(geometry, frame, 3)
    ending = "is" if third else "vanishes." if geometry.size <= MAX_LISTED_T else "has too many entries to list."
    yield Step(say(r"The skewness $T_{ijk} = \partial_i \partial_j \partial_k \psi$ " + ending), third)
    yield Step(
        say(
            r"The first-order corrections need only its contraction $\mathsf{c}_i = T_{ijk} g^{jk}/2$, which by "
            r"equation (1) equals $\partial_i \ln \sqrt{\det g}$:"
        ),
        vector("contraction", r"\mathsf{c}_{#}", map(frame.field.expression, frame.jeffreys_score)),
    )
