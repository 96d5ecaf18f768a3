"""How each target language spells arithmetic and special functions."""

import keyword
from dataclasses import dataclass

_PLAIN = "exp log sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh floor expm1 log1p".split()


@dataclass(frozen=True)
class Language:
    """`calls` holds a template for each function. `libraries` maps the start of a call to its import and its name."""

    comment: str
    calls: dict[str, str]
    libraries: dict[str, tuple[str, str]]
    reserved: frozenset[str]
    head: str
    argument: str
    assign: str
    guard: str
    tail: str
    result: str


def _calls(prefix: str, **special: str) -> dict[str, str]:
    return {name: f"{prefix}{name}({{0}})" for name in _PLAIN} | special


PYTHON = Language(
    "#",
    _calls(
        "math.", power="math.pow({0}, {1})", nan="math.nan", Abs="abs({0})", atan2="math.atan2({0}, {1})",
        Max="max({0}, {1})", Min="min({0}, {1})", choose="({1} if {0} else {2})", And="({0} and {1})",
        Or="({0} or {1})", gamma="math.gamma({0})", loggamma="math.lgamma({0})", erf="math.erf({0})",
        erfc="math.erfc({0})", digamma="scipy.special.digamma({0})",
        polygamma="float(scipy.special.polygamma({0}, {1}))", scaled_besseli="scipy.special.ive({0}, {1})",
        scaled_besselk="scipy.special.kve({0}, {1})", zeta="scipy.special.zeta({0}, {1})",
        zeta_derivative="float(mpmath.zeta({1}, {2}, {0}))", LambertW="scipy.special.lambertw({0}).real",
    ),
    {
        "math.": ("import math", ""),
        "scipy.": ("import scipy.special", "SciPy"),
        "mpmath.": ("import mpmath", "mpmath"),
    },
    frozenset([*keyword.kwlist, "math", "scipy", "mpmath", "abs", "max", "min", "float"]),
    "def {name}({arguments}):", "{0}", "    {0} = {1}", "    if not {0} > 0:\n        return (math.nan,) * {size}",
    "    return (\n{results}\n    )", "        {value},",
)  # fmt: skip

C = Language(
    "//",
    _calls(
        "", power="pow({0}, {1})", nan="NAN", Abs="fabs({0})", atan2="atan2({0}, {1})", Max="fmax({0}, {1})",
        Min="fmin({0}, {1})", choose="({0} ? {1} : {2})", And="({0} && {1})", Or="({0} || {1})", gamma="tgamma({0})",
        loggamma="lgamma({0})", erf="erf({0})", erfc="erfc({0})", digamma="gsl_sf_psi({0})",
        polygamma="gsl_sf_psi_n({0}, {1})", scaled_besseli="gsl_sf_bessel_Inu_scaled({0}, {1})",
        scaled_besselk="gsl_sf_bessel_Knu_scaled({0}, {1})", zeta="gsl_sf_hzeta({0}, {1})",
        LambertW="gsl_sf_lambert_W0({0})",
    ),
    {
        "": ("#include <math.h>", ""),
        "gsl_": ("#include <gsl/gsl_sf.h>", "the GNU Scientific Library; link with -lgsl -lgslcblas -lm"),
    },
    frozenset(
        """auto break case char const continue default do double else enum extern float for goto if inline int long
        register restrict return short signed sizeof static struct switch typedef union unsigned void volatile while
        asm bool true false typeof nullptr constexpr alignas alignof linux unix errno result NAN
        INFINITY NULL""".split()
    ),
    "void {name}({arguments}, double result[{size}])\n{{", "double {0}", "    const double {0} = {1};",
    "    if (!({0} > 0)) {{\n        {all} = NAN;\n        return;\n    }}", "{results}\n}}",
    "    result[{index}] = {value};",
)  # fmt: skip

R = Language(
    "#",
    _calls(
        "", power="({0})^({1})", nan="NaN", Abs="abs({0})", atan2="atan2({0}, {1})", Max="max({0}, {1})",
        Min="min({0}, {1})", choose="(if ({0}) {1} else {2})", And="({0} && {1})", Or="({0} || {1})",
        gamma="gamma({0})", loggamma="lgamma({0})", erf="(sign({0})*pchisq(2*({0})^2, 1))",
        erfc="(2*pnorm(-sqrt(2)*({0})))", digamma="digamma({0})", polygamma="psigamma({1}, {0})",
        scaled_besseli="besselI({1}, {0}, TRUE)", scaled_besselk="besselK({1}, {0}, TRUE)",
        zeta="gsl::hzeta({0}, {1})", LambertW="gsl::lambert_W0({0})",
    ),
    {"gsl::": ("", "the R package gsl")},
    frozenset("if else repeat while function for in next break TRUE FALSE NULL Inf NaN NA NA_real_".split()),
    # R's integers overflow to NA, and a guard on a vector would return NaN without a word.
    "{name} <- function({arguments}) {{\n"
    "  if (any(lengths(list({arguments})) != 1) || !all(vapply(list({arguments}), is.numeric, TRUE)))\n"
    '    stop("each argument must be one number; use mapply() for vectors")\n'
    "  {doubles}",
    "{0}", "  {0} <- {1}", "  if (!isTRUE({0} > 0)) return(rep(NaN, {size}))",
    "  c(\n{results}\n  )\n}}", "    {label} = {value}{comma}",
)  # fmt: skip

JULIA = Language(
    "#",
    _calls(
        "", power="({0})^({1})", nan="NaN", Abs="abs({0})", atan2="atan({0}, {1})", Max="max({0}, {1})",
        Min="min({0}, {1})", choose="({0} ? {1} : {2})", And="({0} && {1})", Or="({0} || {1})",
        **{name: f"SpecialFunctions.{name}({{0}})" for name in ("gamma", "loggamma", "erf", "erfc", "digamma")},
        polygamma="SpecialFunctions.polygamma({0}, {1})", scaled_besseli="SpecialFunctions.besselix({0}, {1})",
        scaled_besselk="SpecialFunctions.besselkx({0}, {1})", zeta="SpecialFunctions.zeta({0}, {1})",
        LambertW="LambertW.lambertw({0})",
    ),
    {
        "SpecialFunctions.": ("import SpecialFunctions", "SpecialFunctions.jl"),
        "LambertW.": ("import LambertW", "LambertW.jl"),
    },
    frozenset(
        """baremodule begin break catch const continue do else elseif end export false finally for function global if
        import let local macro module quote return struct true try using while in isa where ntuple float NaN""".split()
    ),
    "function {name}({arguments})\n    {floats}", "{0}", "    {0} = {1}",
    "    {0} > 0 || return ntuple(_ -> NaN, {size})", "    return (\n{results}\n    )\nend", "        {value},",
)  # fmt: skip

LANGUAGES = {"python": PYTHON, "c": C, "r": R, "julia": JULIA}
