"""How each target language spells arithmetic and special functions."""

import keyword
from dataclasses import dataclass

import sympy as sp

from derive.codegen import libraries
from derive.codegen.libraries import Call

ELEMENTARY = "exp log sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh floor expm1 log1p".split()


@dataclass(frozen=True)
class Language:
    """`calls` holds a template for each elementary function, and `special` a row for each of the others.

    `libraries` maps the start of a call to its import and its name.
    """

    comment: str
    calls: dict[str, str]
    libraries: dict[str, tuple[str, str]]
    special: dict[str, Call]
    reserved: frozenset[str]
    head: str  # which sets up what `guard` returns
    tail: str
    guard: str
    argument: str = "{0}"
    double: str = ""  # converts an argument, since the error bounds are those of doubles
    assign: str = "{0} = {1}"
    conjunction: str = "&&"
    result: str = "{value}"
    separator: str = ", "
    returns: str = "return ({0}{comma})"
    indent: str = "    "
    depth: int = 1

    def row(self, node: sp.Basic) -> Call | None:
        """None if the language has no such special function."""
        found = next((self.special[key] for key in libraries.keys(node) if key in self.special), None)
        return found or (libraries.from_mpmath(node) if "mpmath." in self.libraries else None)


def _calls(prefix: str, **special: str) -> dict[str, str]:
    return {name: f"{prefix}{name}({{0}})" for name in ELEMENTARY} | special


PYTHON = Language(
    "#",
    _calls(
        "math.", power="math.pow({0}, {1})", nan="math.nan", infinity="math.inf", between="{0} < {1} < {2}",
        Abs="abs({0})", atan2="math.atan2({0}, {1})",
        Max="max({0}, {1})", Min="min({0}, {1})", choose="({1} if {0} else {2})", And="({0} and {1})",
        Or="({0} or {1})",
    ),
    {
        "math.": ("import math", ""),
        "scipy.": ("import scipy.special", "SciPy"),
        "mpmath.": (libraries.REAL_VALUE, "mpmath"),
    },
    libraries.PYTHON,
    frozenset([*keyword.kwlist, "nan", "mpmath", "ArithmeticError", "ValueError"]),
    head="def {name}({arguments}):\n    {doubles}\n    nan = (math.nan,) * {size}\n    try:",
    tail="    except (ArithmeticError, ValueError):\n        return nan",
    guard="if not (\n{0}\n):\n    return nan", double="{0} = float({0})", conjunction="and", depth=2,
)  # fmt: skip

C = Language(
    "//",
    _calls(
        "", power="pow({0}, {1})", nan="NAN", infinity="INFINITY", between="({0} < {1} && {1} < {2})",
        Abs="fabs({0})", atan2="atan2({0}, {1})", Max="fmax({0}, {1})",
        Min="fmin({0}, {1})", choose="({0} ? {1} : {2})", And="({0} && {1})", Or="({0} || {1})",
    ),
    {
        "": ("#include <math.h>", ""),
        "gsl_": (
            "#include <gsl/gsl_cdf.h>\n#include <gsl/gsl_errno.h>\n#include <gsl/gsl_sf.h>",
            "the GNU Scientific Library; link with -lgsl -lgslcblas -lm. Call gsl_set_error_handler_off() first, "
            "or it may abort where this code would return NaN",
        ),
    },
    libraries.C,
    frozenset(
        """auto break case char const continue default do double else enum extern float for goto if inline int long
        register restrict return short signed sizeof static struct switch typedef union unsigned void volatile while
        asm bool true false typeof nullptr constexpr alignas alignof linux unix errno result NAN
        INFINITY NULL""".split()
    ),
    head="void {name}({arguments}, double result[{size}])\n{{\n    for (int k = 0; k < {size}; k++) result[k] = NAN;",
    tail="}", guard="if (!(\n{0}\n)) return;", argument="double {0}", assign="const double {0} = {1};",
    result="result[{index}] = {value};", separator="\n", returns="{0}",
)  # fmt: skip

R = Language(
    "#",
    _calls(
        "", power="({0})^({1})", nan="NaN", infinity="Inf", between="({0} < {1} && {1} < {2})",
        Abs="abs({0})", atan2="atan2({0}, {1})", Max="max({0}, {1})",
        Min="min({0}, {1})", choose="ifelse({0}, {1}, {2})", And="({0} && {1})", Or="({0} || {1})",
    ),
    {"gsl::": ("", "the R package gsl")},
    libraries.R,
    frozenset(
        """if else repeat while function for in next break TRUE FALSE NULL Inf NaN NA NA_real_ NA_integer_ NA_complex_
        NA_character_ nan recursive""".split()
    ),
    # R's integers overflow to NA, and a guard on a vector would return NaN without a word.
    head="{name} <- function({arguments}) {{\n"
    "  if (any(lengths(list({arguments})) != 1) || !all(vapply(list({arguments}), is.numeric, TRUE)))\n"
    '    stop("each argument must be one number; use mapply() for vectors")\n'
    "  {doubles}\n  nan <- rep(NaN, {size})",
    tail="}", guard="if (!isTRUE(\n{0}\n)) return(nan)", double="{0} <- as.double({0})", assign="{0} <- {1}",
    result="{label} = {value}", returns="c({0})", indent="  ",
)  # fmt: skip

JULIA = Language(
    "#",
    _calls(
        "", power="({0})^({1})", nan="NaN", infinity="Inf", between="{0} < {1} < {2}",
        Abs="abs({0})", atan2="atan({0}, {1})", Max="max({0}, {1})",
        Min="min({0}, {1})", choose="({0} ? {1} : {2})", And="({0} && {1})", Or="({0} || {1})",
    ),
    {
        "SpecialFunctions.": ("import SpecialFunctions", "SpecialFunctions.jl"),
        "LambertW.": ("import LambertW", "LambertW.jl"),
    },
    libraries.JULIA,
    frozenset(
        """baremodule begin break catch const continue do else elseif end export false finally for function global if
        import let local macro module quote return struct true try using while in isa where ntuple Float64 NaN
        Inf nan problem rethrow DomainError nameof typeof""".split()
    ),
    head="function {name}({arguments})\n    {doubles}\n    nan = ntuple(_ -> NaN, {size})\n    try",
    tail="    catch problem\n        problem isa DomainError || nameof(typeof(problem)) == :AmosException || rethrow()"
    "\n        return nan\n    end\nend",
    guard="(\n{0}\n) || return nan", double="{0} = Float64({0})", depth=2,
)  # fmt: skip

LANGUAGES = {"python": PYTHON, "c": C, "r": R, "julia": JULIA}
