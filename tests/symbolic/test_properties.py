"""Seeded properties of the parser, and the invariances of MDL and projected Bayes."""

import operator
import random
from fractions import Fraction

import pytest
import sympy as sp

import derive
from derive.symbolic.arguments import parse

T = sp.Symbol("t", real=True)
OPERATORS = {"+": (operator.add, 0), "-": (operator.sub, 0), "*": (operator.mul, 1), "/": (operator.truediv, 1)}


def expression(rng, depth, t):
    """Text with only the brackets that it needs, its value in fractions, and how tightly it binds."""

    def operand(binding):
        text, value, strength = expression(rng, depth - 1, t)
        return text if strength >= binding else f"({text})", value

    if not depth:
        text = rng.choice(["t", "t", "2", "7", "0.1", ".5", "3e-2", "1.5E1"])
        return text, t if text == "t" else Fraction(text), 4
    kind = rng.choice([*OPERATORS, "^", "**", "minus"])
    if kind == "minus":
        text, value = operand(2)
        return f"-{text}", -value, 2
    if kind in ("^", "**"):
        (text, value), power = operand(4), rng.choice([-2, -1, 2, 3])
        return f"{text}{kind}{power}", value**power, 3
    function, strength = OPERATORS[kind]
    (left, a), (right, b), gap = operand(strength), operand(strength + 1), rng.choice(["", " "])
    return f"{left}{gap}{kind}{gap}{right}", function(a, b), strength


def test_the_parser_agrees_with_arithmetic_in_fractions():
    rng, t = random.Random(0), Fraction(13, 11)
    for _ in range(300):
        try:
            text, value, _ = expression(rng, rng.randint(1, 4), t)
        except ZeroDivisionError:
            continue
        assert parse(text, {"t": T}, "psi").subs(T, sp.Rational(t)) == sp.Rational(value), text


def test_any_run_of_tokens_is_read_or_refused_in_one_line():
    rng = random.Random(0)
    tokens = (
        "t t t 2 0 9 1e9 oo pi + - * / ^ ( ) ) ) [ ] , , < == & | . ' ² exp( log( Max( root( gamma( Piecewise( Sum("
    )
    for _ in range(5000):
        text = " ".join(rng.choices(tokens.split(), k=rng.randint(1, 6)))
        text += ")" * (text.count("(") - text.count(")"))
        try:
            assert isinstance(parse(text, {"t": T}, "psi"), sp.Expr), text
        except derive.InvalidInput as error:
            assert "\n" not in str(error), text


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("build", [derive.mdl, derive.projected_bayes])
def test_invariances(build, seed):
    rng = random.Random(seed)
    psi = ["exp({})", "log(1 + exp({}))", "log(cosh({}))"][seed]
    a, b, c, mean = (Fraction(rng.randint(1, 9), 10) for _ in range(4))
    n, a = rng.randint(3, 30), a * (-1) ** seed
    prior = f"exp(-({{0}} - {c})^2)*(2 + ({{0}})^2)"  # not conjugate, so that it is integrated and searched

    def estimate(psi, prior, mean):
        return float(build(derive.Family(psi, "t"), prior).evaluate(n, mean, 18).theta[0])

    expected = pytest.approx(estimate(psi.format("t"), prior.format("t"), mean), rel=1e-14)
    assert estimate(psi.format("t"), f"10^{rng.randint(-40, 40)}*{prior.format('t')}", mean) == expected
    # With u = exp(t), dt = du/u.
    assert estimate(psi.format("t"), derive.Prior(f"{prior.format('log(u)')}/u", {"u": "exp(t)"}), mean) == expected
    # The statistic a x + b has the natural parameter θ/a.
    old = f"({a})*t"
    assert a * estimate(f"{psi.format(old)} + ({b})*t", prior.format(old), a * mean + b) == expected


@pytest.mark.parametrize("build", [derive.mdl, derive.projected_bayes])
def test_invariance_under_an_affine_map_that_mixes_two_statistics(build):
    """The statistic M x + b has the mean M η + b, and the natural parameter u with θ = Mᵀ u."""
    rng = random.Random(1)
    matrix = sp.Matrix(2, 2, lambda i, j: sp.Rational(rng.randint(1, 9), 10) + 2 * int(i == j))
    shift, mean = (sp.Matrix(2, 1, lambda *_: sp.Rational(rng.randint(1, 4), 10)) for _ in range(2))
    u = sp.Matrix(sp.symbols("u v"))

    def estimate(theta, offset, mean):
        psi = sp.log(1 + sp.exp(theta[0]) + sp.exp(theta[1])) + offset
        prior = sp.exp(-((theta[0] - 1) ** 2) - theta[1] ** 2 - theta[0] * theta[1])
        return sp.Matrix(build(derive.Family(psi, list(u)), prior).evaluate(9, mean, 12).eta)

    mapped = estimate(matrix.T * u, shift.dot(u), matrix * mean + shift)
    assert list(map(float, mapped)) == pytest.approx(list(map(float, matrix * estimate(u, 0, mean) + shift)), rel=1e-11)
