"""Every function that a user may type, and its derivatives, as generated code against Arb's values.

`python function_sweep.py LANGUAGE [ROWS]` runs them all. The code computes f(x) − y for a y close to f(x),
which leaves eight digits only if the library is as accurate as derive takes it to be.
"""

import math
import random
import sys
import tempfile
from collections import Counter

import sympy as sp
from code_sweep import missing, run

from derive import InvalidInput, NoClosedForm
from derive.codegen.guards import GuardedFormula
from derive.codegen.source import Routine, source
from derive.evaluation.balls import accurate, finite, sharpen
from derive.evaluation.on_balls import ball, lambdify
from derive.precision import working_bits
from derive.symbolic.arguments import parse
from derive.symbolic.shared_parts import Differentiator
from derive.symbolic.symbols import zeta_derivative

A, X, Y = sp.symbols("a x y", real=True)
UNARY = """
    exp log sqrt cbrt Abs sign Heaviside sin cos tan cot sec csc sinc asin acos atan acot sinh cosh tanh coth sech
    csch asinh acosh atanh acoth gamma loggamma digamma trigamma factorial erf erfc erfi erfinv erfcinv airyai
    airybi zeta Ei li Si Ci Shi Chi LambertW elliptic_k elliptic_e fresnels fresnelc
""".split()
ORDERED = "lowergamma uppergamma besseli besselk besselj bessely expint zeta beta binomial atan2 Min Max".split()
TEXTS = [
    *(f"{name}(x)" for name in UNARY),
    *(f"{name}({order},x)" for name in ORDERED for order in ("a", "1/3", "2")),
    *"""root(x,3) x^a polygamma(9,x) trigamma(-x^2) zeta(x,3/2) zeta(x,a) polylog(2,x) polylog(5/2,x) LambertW(x,-1)
    lerchphi(x,2,1/3) hyper([1/3],[4/3],x) hyper([1/2,a],[3],x) elliptic_e(x,1/2) x*fresnels(1/3) erf(x+1/3)
    Heaviside(x-1/3) erfc(x)*exp(a^2) besseli(40,x) expint(7/3,x) expint(5,x) zeta(3,x)""".split(),
]


def expressions(text, derivatives):
    found = [parse(text, {"a": A, "x": X}, "psi")]
    try:
        for _ in range(derivatives):
            found.append(Differentiator()(found[-1], X))
    except InvalidInput:
        pass
    return [expression for expression in found if expression.has(X)]


def code(expression, language):
    return source([Routine("f", [], [Y], GuardedFormula([A, X, Y], {}, [], [expression - Y], [None]))], language)


def draw(generator, decades):
    """Numbers of all sizes, most of them positive, and some beside a whole number, a half or a third."""
    kind, size = generator.random(), 10 ** generator.uniform(-decades, decades)
    if kind < 0.25:
        centre = generator.choice([0, 1, 1, 2, 3, -1, -2, 0.5, 1 / 3, 10, -1 / math.e])
        return centre + generator.choice([-1, 0, 1]) * 10 ** generator.uniform(-15, -1)
    return generator.uniform(-10, 40) if kind < 0.5 else -size if kind < 0.62 else size


def exact(function, *point):
    """None if Arb cannot say, and NaN if there is no real value."""
    with working_bits(128):
        point = [ball(sp.Rational(x)) for x in point]
        (value,) = sharpen(lambda: function(*point), lambda found: finite(found) and accurate(64)(found), 512)
    return math.nan if value.is_nan() else float(value) if value.rel_accuracy_bits() >= 64 else None


def sweep(texts, language, count, derivatives=2):
    """(expression, row, result, verdict) for each row, and one entry for an expression with no code."""
    jobs, kept, generator = [], [], random.Random(0)
    for expression in (each for text in texts for each in expressions(text, derivatives)):
        try:
            text = code(expression, language)
        except NoClosedForm:
            yield expression, None, None, "no code"
            continue
        if missing(language, text):
            yield expression, None, None, "not installed"
            continue
        function, rows = lambdify([A, X, Y], [expression - Y]), []
        reach = 3 if expression.has(sp.zeta, zeta_derivative, sp.hyper, sp.elliptic_e) else 12  # or Arb is slow
        for _ in range(2 if expression.has(sp.lerchphi) else count):  # which takes mpmath a second
            point = draw(generator, 2), draw(generator, generator.choice([2, 2, 3, reach]))
            value = exact(function, *point, 0) or 0
            near = value * (1 + 10 ** -generator.uniform(0, 9)) if 1e-30 < abs(value) < 1e30 else 0
            rows.append([*point, near if generator.random() < 0.7 else 0])
        jobs.append((text, "f", 1, rows))
        kept.append((expression, function))
    with tempfile.TemporaryDirectory() as folder:
        results = run(language, jobs, folder)
    for (expression, function), job, answers in zip(kept, jobs, results, strict=True):
        for row, (found,) in zip(job[3], answers, strict=True):
            expected = None if math.isnan(found) else exact(function, *row)
            if expected is None or math.isnan(expected):
                verdict = "NaN" if math.isnan(found) else "not known to be real"
            else:
                verdict = "right" if abs(found - expected) <= 1e-8 * abs(expected) else "wrong"
            yield expression, row, found, verdict


if __name__ == "__main__":
    outcomes = list(sweep(TEXTS, sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 300))
    print(dict(Counter(verdict for *_, verdict in outcomes)))
    for outcome in outcomes:
        if outcome[-1] == "wrong":
            print(*outcome)
