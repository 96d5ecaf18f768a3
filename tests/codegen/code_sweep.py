"""Generated code against the same formula in mpmath. `python code_sweep.py LANGUAGE` sweeps the catalogue."""

import functools
import itertools
import math
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import mpmath
import sympy as sp

import derive
import families
from derive.codegen.routines import routines
from derive.symbolic.shared_parts import symbols_in

ESTIMATORS = {
    "mle": derive.mle,
    "bias_corrected": derive.bias_corrected,
    "mdl": lambda family: derive.mdl(family, "uniform-eta"),
    "projected_bayes": derive.projected_bayes,
}
PROGRAMS = {"c": "cc", "r": "Rscript", "julia": "julia"}
PROBES = {
    "gsl_": ["gsl-config", "--version"],
    "gsl::": ["Rscript", "-e", "library(gsl)"],
    "SpecialFunctions.": ["julia", "-e", "import SpecialFunctions"],
    "LambertW.": ["julia", "-e", "import LambertW"],
}
MORE = {"zeta_derivative": lambda order, s, a: mpmath.zeta(s, a, int(order))}


@functools.cache
def installed(library):
    probe = PROBES[library]
    return shutil.which(probe[0]) and subprocess.run(probe, capture_output=True, timeout=120).returncode == 0


def missing(language, code=""):
    if language in PROGRAMS and not shutil.which(PROGRAMS[language]):
        return [PROGRAMS[language]]
    return [library for library in PROBES if library in code and not installed(library)]


def run(language, jobs, folder):
    """For each (code, function's name, number of results, rows of arguments), the rows of results."""
    if language == "python":
        scopes = [{} for _ in jobs]
        for (code, *_), scope in zip(jobs, scopes, strict=True):
            exec(code, scope)
        return [[list(scope[job[1]](*row)) for row in job[3]] for job, scope in zip(jobs, scopes, strict=True)]
    words = {"c": ("NAN", "INFINITY")}.get(language, ("NaN", "Inf"))
    text, calls = [], []
    for k, (code, name, size, rows) in enumerate(jobs):
        numbers = ",\n".join(repr(float(x)) for row in rows for x in row)
        numbers, width = numbers.replace("nan", words[0]).replace("inf", words[1]), len(rows[0])
        if language == "c":
            text.append(f"#define {name} f{k}\n{code}\n#undef {name}\ndouble x{k}[] = {{{numbers}}};")
            arguments = "".join(f"x{k}[{width}*i + {j}], " for j in range(width))
            calls.append(f"for (int i = 0; i < {len(rows)}; i++) {{ f{k}({arguments}out); show(out, {size}); }}")
        elif language == "r":  # which reads decimals an ulp off now and then
            numbers = (
                ",\n".join(float(x).hex() for row in rows for x in row).replace("nan", "NaN").replace("inf", "Inf")
            )
            call = f'cat(sprintf("%.17g", do.call({name}, as.list(row))), "")'
            text.append(f"{code}\nfor (row in asplit(matrix(c({numbers}), {width}), 2)) {call}")
        else:
            call = f'println(join(M{k}.{name}(row...), " "))'
            text.append(f"module M{k}\n{code}\nend\nfor row in eachcol(reshape([{numbers}], {width}, :)) {call} end")
    path = Path(folder) / f"main.{language}"
    if language == "c":
        gsl = any("gsl_" in part for part in text)
        show = 'void show(double *x, int size) { while (size--) printf("%.17g ", *x++); }'
        main = ["int main(void) { double out[99];", "gsl_set_error_handler_off();" * gsl, *calls, "}"]
        path.write_text("\n".join([*text, "#include <stdio.h>", show, *main, ""]))
        command = [path.with_suffix("")]
        flags = ["-lgsl", "-lgslcblas"] * gsl
        subprocess.run(["cc", "-Wall", "-Werror", "-o", *command, path, *flags, "-lm"], check=True)
    else:
        path.write_text("\n".join([*text, ""]))
        command = ["Rscript", "--vanilla", "-e", f"source({str(path)!r})"]  # or R parses anew at each line
        if language == "julia":
            command = ["julia", "--startup-file=no", "--compile=min", path]
    found = map(float, subprocess.check_output(command, text=True, timeout=300).split())
    return [[[next(found) for _ in range(size)] for _ in rows] for _, _, size, rows in jobs]


class Case:
    """One function, and what it ought to return."""

    def __init__(self, estimator, coords="standard", order=None):
        self.code = functools.cache(lambda language: estimator.code(language, coords, order))
        routine, geometry = routines(estimator.rule, coords, order)[-1], estimator.rule.geometry
        formula, self.name = routine.formula, routine.name
        frame = geometry.frame("eta") if self.name == "mle" else geometry.best_frame(coords, "standard")
        target = geometry.coordinates("eta" if self.name == "expected_statistic" else coords)
        constants = symbols_in(*formula.values, *formula.margins, *formula.possible) - {*formula.arguments}
        self.arguments, self.size = [*formula.arguments, *sorted(constants, key=str)], len(formula.values)
        unused = dict.fromkeys(set(geometry.model.natural.constants) - constants, 3)
        self.places = [self.arguments.index(symbol) for symbol in frame.symbols]

        def function(expressions):
            plain = [sp.sympify(expression).xreplace(unused) for expression in expressions]
            return sp.lambdify(self.arguments, plain, [MORE, "mpmath"], cse=True, docstring_limit=0)

        self.values, self.margins = function(formula.values), function(formula.margins)
        self.theta = function(frame.theta)
        self.walls = function(map(frame.rewrite, geometry.model.natural.positive))
        self.back = function(map(frame.rewrite, frame.coordinates.values))
        self.angles = [value.has(sp.atan2) for value in frame.coordinates.values]
        self.signed = [variance is not None for variance in formula.variances]
        self.title, self.expected = f"{estimator.family.name}: {self.name}", functools.cache(self.expected)
        self.turns = [value.has(sp.atan2) for value in target.values]

    def rows(self, count, decades, seed=0):
        """Numbers of all sizes and both signs, numbers near 1/2 and 1, and now and then one that is not finite."""
        generator = random.Random(seed)

        def draw(symbol):
            kind, size = generator.random(), 10 ** generator.uniform(-decades, decades)
            if kind < 0.02:
                return generator.choice([math.nan, math.inf, 0.0, -1.0])
            if symbol.is_positive:
                return float(round(2 + max(size, 1 / size))) if kind < 0.5 else generator.choice([1.0, 5.0, 50.0])
            if kind < 0.2:
                return generator.choice([0.5, 1]) + generator.choice([-0.5, 0.5]) * min(size, 1 / size)
            return generator.choice([0.0, 0.5, 1.0]) if kind < 0.24 else -size if kind < 0.34 else size

        if "zeta" in self.title:  # which mpmath cannot reach far out
            decades = min(decades, 3)
        return [[draw(symbol) for symbol in self.arguments] for _ in range(count)]

    def inside(self, point):
        """θ is real and in the natural domain, and leads back to the point."""
        try:
            theta, walls, back = self.theta(*point), self.walls(*point), self.back(*point)
        except (ArithmeticError, ValueError):
            return False
        if not all(mpmath.im(x) == 0 and mpmath.isfinite(x) for x in [*theta, *walls]):
            return False
        pairs = [(x, point[k]) for x, k, angle in zip(back, self.places, self.angles, strict=True) if not angle]
        return all(mpmath.re(wall) > 0 for wall in walls) and all(abs(x - y) <= abs(y) / 1e9 for x, y in pairs)

    def expected(self, *row):
        """The results, and whether the arguments are off the boundary. None if they are impossible."""
        if not all(math.isfinite(x) and (x > 0 or not s.is_positive) for x, s in zip(row, self.arguments, strict=True)):
            return None
        with mpmath.workdps(40 + 3 * max(int(abs(math.log10(abs(x or 1)))) for x in row)):
            point = list(map(mpmath.mpf, row))
            # The boundary is possible too, and so is whatever rounds to it.
            sides = [(x * (1 + 4e-16), x * (1 - 4e-16)) if x else (x + 1e-30, x - 1e-30) for x in point]
            if not (interior := self.inside(point)) and not any(map(self.inside, itertools.product(*sides))):
                return None
            found, earlier = self.exact(point), None
            for _ in range(3):  # until more precision changes nothing
                if found != earlier or not found:
                    mpmath.mp.dps *= 2
                    found, earlier = self.exact(point), found
            return found, interior

    def exact(self, point):
        """Empty where there is no finite result."""
        try:
            values, margins = self.values(*point), self.margins(*point)
        except (ArithmeticError, ValueError):
            return []
        exists = all(mpmath.im(x) == 0 and mpmath.re(x) > 0 for x in margins)
        real = exists and all(mpmath.im(x) == 0 and abs(x) < sys.float_info.max for x in values)
        return [float(mpmath.re(x)) for x in values] if real else []

    def verdict(self, row, found):
        """NaN counts as "refused" where it is due: outside the region, on its boundary, or with no result to give."""
        expected, interior = self.expected(*row) or (None, False)
        if not any(map(math.isfinite, found)):
            return "NaN" if expected and interior else "refused"
        if not expected:
            return "impossible, but answered" if expected is None else "wrong"
        inputs = 1 + sum(abs(x) for x, symbol in zip(row, self.arguments, strict=True) if symbol != derive.N)
        for x, y, signed, turns in zip(found, expected, self.signed, self.turns, strict=True):
            error = abs(math.remainder(x - y, 2 * math.pi) if turns and math.isfinite(x) else x - y)
            if not error <= 1e-8 * abs(y) + 1e-12 * inputs * signed:
                return "wrong" if math.isfinite(x) else "NaN"
        return "right"


class Row(NamedTuple):
    function: str
    decades: int
    arguments: list
    results: list
    verdict: str


def sweep(cases, language, counts):
    """`counts` maps a number of powers of ten on either side of 1 to the number of rows drawn from that range."""
    drawn = [[(reach, row) for reach, count in counts.items() for row in case.rows(count, reach)] for case in cases]
    jobs = [
        (case.code(language), case.name, case.size, [row for _, row in rows])
        for case, rows in zip(cases, drawn, strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        results = run(language, jobs, folder)
    for case, rows, answers in zip(cases, drawn, results, strict=True):
        for (reach, row), found in zip(rows, answers, strict=True):
            yield Row(case.title, reach, row, found, case.verdict(row, found))


COUNTS = {3: 100, 18: 50, 150: 10}

if __name__ == "__main__":
    chosen = sys.argv[1]
    every = [
        Case(build(getattr(families, name)()))
        for name in families.__all__
        if getattr(families, name)().model.form is None
        for build in ESTIMATORS.values()
    ]
    every = [case for case in every if not missing(chosen, case.code(chosen))]
    print(f"{len(every)} functions")
    for key, number in sorted(Counter((row.decades, row.verdict) for row in sweep(every, chosen, COUNTS)).items()):
        print("1e±{}, {}:".format(*key), number)
