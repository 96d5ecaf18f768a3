"""The special functions of each language's libraries: how to call one, for which arguments, and how far it errs.

`python tests/codegen/function_sweep.py LANGUAGE` holds these rows to Arb's values.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any, NamedTuple

import mpmath
import sympy as sp
from sympy.utilities.lambdify import MPMATH_TRANSLATIONS

Range = tuple[float, float]  # open
_ANY, _POSITIVE, _MODERATE, _ORDER = (-inf, inf), (0, inf), (-1e6, 1e6), (-1e-300, 100)
_BRANCH = -0.36787944117144


class Call(NamedTuple):
    """`error` is in units of 2⁻⁵³, a little above the most that was found; a function takes the arguments' sizes."""

    template: str
    error: float | Callable[..., Any] = 8
    ranges: Sequence[Range] = ()  # of the last arguments. Elsewhere the library may be wrong, stop or not return


def keys(node: sp.Basic) -> list[str]:
    """A row `name_k` serves an order k with a function of its own, and `name/2` a second form with two arguments."""
    name = type(node).__name__
    if isinstance(node, sp.LambertW | sp.elliptic_e) and node.args[1:]:
        return [f"{name}/2"]
    return [f"{name}_{node.args[0]}", name] if node.args[0].is_Integer else [name]


def arguments(node: sp.Basic) -> tuple[sp.Expr, ...]:
    """Riemann's ζ is called as Hurwitz's."""
    return (*node.args, sp.S.One)[:2] if isinstance(node, sp.zeta) else node.args


def _amos(order: sp.Expr, x: sp.Expr) -> sp.Expr:
    """The error of the AMOS library's I, which is far better where it takes the asymptotic series."""
    return 6 + sp.Piecewise((500 + 100 * order, x < 22 + order**2), (0, True))


def _phase(*sizes: sp.Expr) -> sp.Expr:
    """For a wave whose phase grows no faster than Airy's."""
    return 1000 + 10 * sizes[-1] ** 2


def _through_log(units: float, growth: float = 2) -> Callable[..., sp.Expr]:
    """For a function that takes x to the power of its order as exp(order·log x)."""
    return lambda order, x: units + (order + 1) * (growth + 2 * sp.sqrt(sp.log(x) ** 2))


def _gsl_bessel(order: sp.Expr, x: sp.Expr) -> sp.Expr:
    """From order 14 on, GSL's I and J have only eight digits for an order beside a whole number."""
    return 400 + 16 * x + (0 if (2 * order).is_Integer else sp.Piecewise((2e8, order > 13), (0, True)))


def _lambert(x: sp.Expr, branch: sp.Expr = sp.S.Zero) -> sp.Expr:
    """It grows towards the branch point −1/e."""
    return 8 + 1e6 * branch + ((x - 0.36787944117144233) ** 2) ** -sp.Rational(1, 4)


REAL_VALUE = """import mpmath


def real_value(function, *arguments):
    try:
        with mpmath.workdps(30):
            value = mpmath.mpc(function(*arguments))
    except mpmath.libmp.NoConvergence:
        return math.nan
    return float(value.real) if abs(value.imag) <= 1e-20*abs(value.real) else math.nan
"""


def from_mpmath(node: sp.Basic) -> Call | None:
    """The function by which sympy itself would evaluate the node."""
    name, slots = type(node).__name__, [f"{{{k}}}" for k in range(len(node.args))]
    if name == "hypergeometric":
        above = 1 + int(node.args[0])
        name, slots = "hyper", [f"[{', '.join(slots[1:above])}]", f"[{', '.join(slots[above:-1])}]", slots[-1]]
    if not hasattr(mpmath, name := MPMATH_TRANSLATIONS.get(name, name)):
        return None
    cut = dict.fromkeys(["chi", "ci", "expint", "bessely"], (0, 1e6)) | {"polylog": (-1e6, 1)}
    ranges = [*[_MODERATE] * (len(node.args) - 1), cut.get(name, _MODERATE)]
    return Call(f"real_value(mpmath.{name}, {', '.join(slots)})", ranges=ranges)


# No library has these, so the code holds their series. Below a = 1 its terms differ in sign.
_WRITTEN_OUT = {"zeta_derivative": Call("{0}", lambda order, s, a: 40 + 4 * s, [(1, inf), (1 - 1e-15, inf)])}

PYTHON = _WRITTEN_OUT | {
    "gamma": Call("math.gamma({0})", 16),
    "loggamma": Call("math.lgamma({0})", 16, [_POSITIVE]),
    "erf": Call("math.erf({0})"),
    "erfc": Call("math.erfc({0})"),
    "erfinv": Call("float(scipy.special.erfinv({0}))"),
    "erfcinv": Call("float(scipy.special.erfcinv({0}))"),
    "polygamma_0": Call("float(scipy.special.digamma({1}))", ranges=[_POSITIVE]),
    "polygamma": Call("float(scipy.special.polygamma({0}, {1}))", ranges=[_POSITIVE]),
    "scaled_besseli_0": Call("float(scipy.special.i0e({1}))", 12),
    "scaled_besseli_1": Call("float(scipy.special.i1e({1}))", 12),
    "scaled_besseli": Call("float(scipy.special.ive({0}, {1}))", _amos, [(-0.9, 2000), _ANY]),
    "scaled_besselk": Call("float(scipy.special.kve({0}, {1}))", 4000, [(-2000, 2000), _ANY]),
    "zeta": Call("float(scipy.special.zeta({0}, {1}))", 16, [(1, inf), _POSITIVE]),
    "LambertW": Call("float(scipy.special.lambertw({0}, tol=1e-15).real)", _lambert, [(_BRANCH, inf)]),
    "LambertW/2": Call("real_value(mpmath.lambertw, {0}, -1)"),
    "lowergamma": Call("real_value(mpmath.gammainc, {0}, 0, {1})", ranges=[(0, 1e6), (0, 1e6)]),
    "uppergamma": Call("real_value(mpmath.gammainc, {0}, {1})", ranges=[_MODERATE, (0, 1e6)]),
    "airyaiprime": Call("real_value(mpmath.airyai, {0}, 1)", ranges=[_MODERATE]),
    "airybiprime": Call("real_value(mpmath.airybi, {0}, 1)", ranges=[_MODERATE]),
}


def _gsl(name: Callable[[str], str], mode: str) -> dict[str, Call]:
    """What C and R both take from the GNU Scientific Library. R's package stops at a number that is not finite."""
    airy = {"airyai": "Ai", "airybi": "Bi", "airyaiprime": "Ai_deriv", "airybiprime": "Bi_deriv"}
    carlson = f"(0.0, 1.0 - ({{0}}), 1.0{mode})"
    first, second = name("ellint_RF") + carlson, name("ellint_RD") + carlson
    return _WRITTEN_OUT | {
        **{key: Call(f"{name('airy_' + airy[key])}({{0}}{mode})", _phase, [_MODERATE]) for key in airy},
        **{key: Call(name(key) + "({0})", _phase, [(-700, 700)]) for key in ("Si", "Shi")},
        **{key: Call(name(key) + "({0})", _phase, [(0, 700)]) for key in ("Ci", "Chi")},
        "Ei": Call(name("expint_Ei") + "({0})", 100, [(-700, 700)]),
        "erfi": Call(f"(1.1283791670955126*exp(({{0}})*({{0}}))*{name('dawson')}({{0}}))", _phase, [(-26, 26)]),
        "zeta": Call(name("hzeta") + "({0}, {1})", _through_log(8), [(1, inf), _POSITIVE]),
        "LambertW": Call(name("lambert_W0") + "({0})", _lambert, [(_BRANCH, inf)]),
        "LambertW/2": Call(name("lambert_Wm1") + "({0})", _lambert, [(_BRANCH, 0), _MODERATE]),
        "polylog_2": Call(name("dilog") + "({1})", 100, [(-inf, 1)]),
        "elliptic_k": Call(first, 100, [(-1e6, 1)]),
        "elliptic_e": Call(f"({first} - ({{0}})/3.0*{second})", 1000, [(-1e6, 1)]),
        **{f"expint_{k}": Call(f"{name('expint_En')}({k}, {{1}})", 1e4, [(0, 700)]) for k in range(1, 10)},
    }


C = _gsl("gsl_sf_{}".format, ", GSL_PREC_DOUBLE") | {
    "gamma": Call("tgamma({0})"),
    "loggamma": Call("lgamma({0})", ranges=[_POSITIVE]),
    "erf": Call("erf({0})"),
    "erfc": Call("erfc({0})"),
    "erfcinv": Call("(gsl_cdf_ugaussian_Qinv(({0})/2.0)/sqrt(2.0))", 20, [(0, 2)]),
    "polygamma_0": Call("gsl_sf_psi({1})", ranges=[_POSITIVE]),
    "polygamma": Call("gsl_sf_psi_n({0}, {1})", lambda k, x: _through_log(8)(k, x) if k > 2 else 8, [_POSITIVE]),
    "scaled_besseli_0": Call("gsl_sf_bessel_I0_scaled({1})"),
    # GSL's scaled I₁ leaves out the scaling below 4e-8.
    "scaled_besseli_1": Call("({1} < 1.0 ? gsl_sf_bessel_I1({1})*exp(-fabs({1})) : gsl_sf_bessel_I1_scaled({1}))"),
    "scaled_besseli": Call("gsl_sf_bessel_Inu_scaled({0}, {1})", _gsl_bessel, [(-1e-300, 2000), _ANY]),
    "scaled_besselk": Call("gsl_sf_bessel_Knu_scaled(fabs({0}), {1})", _through_log(40, 40), [(-100, 100), _ANY]),
    "besselj": Call("gsl_sf_bessel_Jnu({0}, {1})", lambda k, x: _phase(x) + _gsl_bessel(k, x), [_ORDER, (0, 1e6)]),
    "bessely": Call("gsl_sf_bessel_Ynu({0}, {1})", lambda k, x: _phase(x) + 1000 * k, [(-1e-300, 30), (0, 1e6)]),
    "uppergamma": Call("gsl_sf_gamma_inc({0}, {1})", lambda a, x: 1e4 + 1e4 / a**4, [(0, 100), (0, 700)]),
    "lowergamma": Call("(tgamma({0})*gsl_sf_gamma_inc_P({0}, {1}))", 1e4, [(0, 100), _POSITIVE]),
}

R = _gsl("gsl::{}".format, "") | {
    "gamma": Call("gamma({0})", 1000),
    "loggamma": Call("lgamma({0})", ranges=[_POSITIVE]),
    "erf": Call("(sign({0})*pchisq(2*({0})^2, 1))", 40),
    "erfc": Call("(2*pnorm(-sqrt(2)*({0})))", lambda x: 20 + 4 * x**2),
    "erfcinv": Call("(-qnorm(({0})/2)/sqrt(2))", 20, [(0, 2)]),
    "polygamma": Call("psigamma({1}, {0})", lambda order, x: 8 + 80 * order, [_POSITIVE]),
    "polygamma_0": Call("digamma({1})", ranges=[_POSITIVE]),
    # R's I is 0 beyond 10⁵, and its K keeps only the first term below 10⁻¹⁰.
    "scaled_besseli": Call("besselI({1}, {0}, TRUE)", lambda k, x: 40 + 10 * k, [(-0.9, 2000), (-1e-300, 1e5)]),
    "scaled_besselk": Call("besselK({1}, {0}, TRUE)", _through_log(20), [(-100, 100), (1e-9, inf)]),
    "besselj": Call("besselJ({1}, {0})", _phase, [_ORDER, (0, 1e4)]),
    "bessely": Call("besselY({1}, {0})", _phase, [_ORDER, (0, 1e4)]),
    "uppergamma": Call("(gamma({0})*pgamma({1}, {0}, lower.tail = FALSE))", 1e4, [(0, 100), (0, 600)]),
    "lowergamma": Call("(gamma({0})*pgamma({1}, {0}))", 1e4, [(0, 100), _POSITIVE]),
}

_INCOMPLETE = "(SpecialFunctions.gamma({0})*SpecialFunctions.gamma_inc({0}, {1}, 0)"
# Not measured. SpecialFunctions.jl and SciPy both take their Bessel functions from AMOS.
JULIA = _WRITTEN_OUT | {
    **{name: Call(f"SpecialFunctions.{name}({{0}})") for name in ("gamma", "erf", "erfc")},
    **{
        name: Call(f"SpecialFunctions.{name}({{0}})", _phase, [_MODERATE])
        for name in "erfi erfinv erfcinv airyai airybi airyaiprime airybiprime".split()
    },
    "loggamma": Call("SpecialFunctions.loggamma({0})", ranges=[_POSITIVE]),
    "polygamma_0": Call("SpecialFunctions.digamma({1})", ranges=[_POSITIVE]),
    "polygamma": Call("SpecialFunctions.polygamma({0}, {1})", ranges=[_POSITIVE]),
    "scaled_besseli": Call("SpecialFunctions.besselix({0}, {1})", _amos, [(-0.9, 2000), (-1e-300, 1e9)]),
    "scaled_besselk": Call("SpecialFunctions.besselkx({0}, {1})", 4000, [(-2000, 2000), (0, 1e9)]),
    "besselj": Call("SpecialFunctions.besselj({0}, {1})", _phase, [_ORDER, (0, 1e4)]),
    "bessely": Call("SpecialFunctions.bessely({0}, {1})", _phase, [_ORDER, (0, 1e4)]),
    "zeta": Call("SpecialFunctions.zeta({0}, {1})", ranges=[(1, inf), _POSITIVE]),
    "Ei": Call("SpecialFunctions.expinti({0})", 1e4, [(-700, 700)]),
    "Si": Call("SpecialFunctions.sinint({0})", _phase, [(-700, 700)]),
    "Ci": Call("SpecialFunctions.cosint({0})", _phase, [(0, 700)]),
    "lowergamma": Call(_INCOMPLETE + "[1])", 1e5, [(0, 100), _POSITIVE]),
    "uppergamma": Call(_INCOMPLETE + "[2])", 1e5, [(0, 100), (0, 600)]),
    "LambertW": Call("LambertW.lambertw({0})", _lambert, [(_BRANCH, inf)]),
}
