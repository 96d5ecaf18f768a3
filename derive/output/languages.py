"""How each target language spells arithmetic and special functions."""

import keyword
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import sympy as sp

# For a function's name, its error in units of 2⁻⁵³ given its arguments, where that is more than most libraries make.
# Each is a little above the largest error found against mpmath for arguments from 1e-12 to 1e9.
Inaccuracies: TypeAlias = Mapping[str, Callable[..., Any]]

_PLAIN = "exp log sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh floor expm1 log1p".split()


@dataclass(frozen=True)
class Language:
    """`calls` holds a template for each function, and as `name_k` for an order k that has a function of its own.

    `libraries` maps the start of a call to its import and its name.
    """

    comment: str
    calls: dict[str, str]
    libraries: dict[str, tuple[str, str]]
    inaccuracies: Inaccuracies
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


def _calls(prefix: str, **special: str) -> dict[str, str]:
    return {name: f"{prefix}{name}({{0}})" for name in _PLAIN} | special


def _amos(order: sp.Expr, x: sp.Expr) -> sp.Expr:
    """The error of the AMOS library's I, which is far better where it takes the asymptotic series."""
    return 6 + sp.Piecewise((500, x < 22 + order**2), (0, True))


PYTHON = Language(
    "#",
    _calls(
        "math.", power="math.pow({0}, {1})", nan="math.nan", infinity="math.inf", between="{0} < {1} < {2}",
        Abs="abs({0})", atan2="math.atan2({0}, {1})",
        Max="max({0}, {1})", Min="min({0}, {1})", choose="({1} if {0} else {2})", And="({0} and {1})",
        Or="({0} or {1})", gamma="math.gamma({0})", loggamma="math.lgamma({0})", erf="math.erf({0})",
        erfc="math.erfc({0})", polygamma_0="float(scipy.special.digamma({0}))",
        polygamma="float(scipy.special.polygamma({0}, {1}))", scaled_besseli="float(scipy.special.ive({0}, {1}))",
        scaled_besseli_0="float(scipy.special.i0e({0}))", scaled_besseli_1="float(scipy.special.i1e({0}))",
        scaled_besselk="float(scipy.special.kve({0}, {1}))", zeta="float(scipy.special.zeta({0}, {1}))",
        zeta_derivative="float(mpmath.zeta({1}, {2}, {0}))", LambertW="float(scipy.special.lambertw({0}).real)",
    ),
    {
        "math.": ("import math", ""),
        "scipy.": ("import scipy.special", "SciPy"),
        "mpmath.": ("import mpmath", "mpmath"),
    },
    {
        "scaled_besseli": lambda order, x: 12 if order in (0, 1) else _amos(order, x),
        "scaled_besselk": lambda order, x: 500,
    },
    frozenset([*keyword.kwlist, "nan", "ArithmeticError", "ValueError"]),
    head="def {name}({arguments}):\n    {doubles}\n    nan = (math.nan,) * {size}\n    try:",
    tail="    except (ArithmeticError, ValueError):\n        return nan",
    guard="if not (\n{0}\n):\n    return nan", double="{0} = float({0})", conjunction="and", depth=2,
)  # fmt: skip

C = Language(
    "//",
    _calls(
        "", power="pow({0}, {1})", nan="NAN", infinity="INFINITY", between="({0} < {1} && {1} < {2})",
        Abs="fabs({0})", atan2="atan2({0}, {1})", Max="fmax({0}, {1})",
        Min="fmin({0}, {1})", choose="({0} ? {1} : {2})", And="({0} && {1})", Or="({0} || {1})", gamma="tgamma({0})",
        loggamma="lgamma({0})", erf="erf({0})", erfc="erfc({0})", polygamma_0="gsl_sf_psi({0})",
        polygamma="gsl_sf_psi_n({0}, {1})", scaled_besseli="gsl_sf_bessel_Inu_scaled({0}, {1})",
        scaled_besseli_0="gsl_sf_bessel_I0_scaled({0})",
        # GSL's scaled I₁ leaves out the scaling below 4e-8.
        scaled_besseli_1="({0} < 1.0 ? gsl_sf_bessel_I1({0})*exp(-fabs({0})) : gsl_sf_bessel_I1_scaled({0}))",
        scaled_besselk="gsl_sf_bessel_Knu_scaled({0}, {1})", zeta="gsl_sf_hzeta({0}, {1})",
        LambertW="gsl_sf_lambert_W0({0})",
    ),
    {
        "": ("#include <math.h>", ""),
        "gsl_": (
            "#include <gsl/gsl_errno.h>\n#include <gsl/gsl_sf.h>",
            "the GNU Scientific Library; link with -lgsl -lgslcblas -lm. Call gsl_set_error_handler_off() first, "
            "or it may abort where this code would return NaN",
        ),
    },
    {"scaled_besseli": lambda order, x: 8 if order in (0, 1) else 400 + 16 * x, "scaled_besselk": lambda order, x: 40},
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
        gamma="gamma({0})", loggamma="lgamma({0})", erf="(sign({0})*pchisq(2*({0})^2, 1))",
        erfc="(2*pnorm(-sqrt(2)*({0})))", polygamma_0="digamma({0})", polygamma="psigamma({1}, {0})",
        scaled_besseli="besselI({1}, {0}, TRUE)", scaled_besselk="besselK({1}, {0}, TRUE)",
        # The package stops at a number that is not finite.
        zeta="(if (is.finite({0} + {1})) gsl::hzeta({0}, {1}) else NaN)",
        LambertW="(if (is.finite({0})) gsl::lambert_W0({0}) else NaN)",
    ),
    {"gsl::": ("", "the R package gsl")},
    {
        "scaled_besseli": lambda order, x: 40, "polygamma": lambda order, x: 8 + 40 * order, "gamma": lambda x: 1000,
        "erfc": lambda x: 20 + 4 * x**2,
    },
    frozenset("if else repeat while function for in next break TRUE FALSE NULL Inf NaN NA NA_real_ nan".split()),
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
        **{name: f"SpecialFunctions.{name}({{0}})" for name in ("gamma", "loggamma", "erf", "erfc")},
        polygamma_0="SpecialFunctions.digamma({0})",
        polygamma="SpecialFunctions.polygamma({0}, {1})", scaled_besseli="SpecialFunctions.besselix({0}, {1})",
        scaled_besselk="SpecialFunctions.besselkx({0}, {1})", zeta="SpecialFunctions.zeta({0}, {1})",
        LambertW="LambertW.lambertw({0})",
    ),
    {
        "SpecialFunctions.": ("import SpecialFunctions", "SpecialFunctions.jl"),
        "LambertW.": ("import LambertW", "LambertW.jl"),
    },
    # Not measured. SpecialFunctions.jl and SciPy both take their Bessel functions from AMOS.
    {"scaled_besseli": _amos, "scaled_besselk": lambda order, x: 500},
    frozenset(
        """baremodule begin break catch const continue do else elseif end export false finally for function global if
        import let local macro module quote return struct true try using while in isa where ntuple Float64 NaN
        Inf nan problem rethrow DomainError""".split()
    ),
    head="function {name}({arguments})\n    {doubles}\n    nan = ntuple(_ -> NaN, {size})\n    try",
    tail="    catch problem\n        problem isa DomainError || rethrow()\n        return nan\n    end\nend",
    guard="(\n{0}\n) || return nan", double="{0} = Float64({0})", depth=2,
)  # fmt: skip

LANGUAGES = {"python": PYTHON, "c": C, "r": R, "julia": JULIA}
