"""What derive knows of each function: one row, under the name of its sympy class.

An empty row is enough for a function that sympy can differentiate and mpmath can evaluate. Each further entry makes
it faster, or lets something about it be proved.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import sympy as sp
from sympy.core.function import AppliedUndef

from derive.symbolic.large_constants import applied
from derive.symbolic.symbols import erfc, zeta_derivative

Sign: TypeAlias = Callable[[sp.Expr], int]
Facts: TypeAlias = Callable[..., Iterable[sp.Expr]]


def _none(*_: sp.Basic) -> tuple[()]:
    return ()


class Function(NamedTuple):
    """Each callable takes the function's arguments. In a template they are {0}, {1} and so on."""

    on_balls: str = ""  # for Arb; `special` is evaluation/ball_functions.py
    on_arrays: str = ""  # for NumPy and scipy.special, as np and sc; `special` is evaluation/array_functions.py
    plainer: Callable[..., sp.Expr] | None = None  # the same in other functions, for whoever lacks this one
    quotient: tuple[Any, Any] | None = None  # the two functions whose ratio it is, where None is 1
    real_where: Facts = _none  # what must be positive, on the branch that a cumulant function uses
    poles: Facts = _none  # what vanishes at each
    kinks: Facts = _none  # what changes sign at each corner or jump
    inverse: Callable[[sp.Expr], sp.Expr] | None = None
    values: Callable[..., tuple[Any, Any]] | None = None  # the ends of its range
    sign: Callable[..., int] | None = None  # 0 if unknown. It first takes a function that proves signs
    slope: Callable[..., sp.Expr] | None = None  # the derivative in the last argument, where sympy's will not do
    typed: bool = True  # whether a user may type it
    analytic: bool = False  # Arb has it on complex boxes
    quick: bool = False  # Arb encloses it quickly over a wide ball, as it does every elementary function
    huge: bool = False  # sympy writes out its value at a whole number, however large
    silent: bool = False  # scipy leaves the range of a double without raising NumPy's flags


def _elementary(name: str, **facts: Any) -> Function:
    """One that Arb and NumPy both have."""
    return Function(f"{{0}}.{name}()", f"np.{'arc' + name[1:] if name[0] == 'a' else name}({{0}})")._replace(**facts)


def _exp(z: sp.Expr) -> sp.Expr:
    return sp.exp(z, evaluate=False)


def _gamma(z: sp.Expr) -> sp.Expr:
    return applied(sp.gamma, z)


def _first(*arguments: sp.Expr) -> tuple[sp.Expr, ...]:
    return arguments[:1]


def _last(*arguments: sp.Expr) -> tuple[sp.Expr, ...]:
    return arguments[-1:]


def _all(*arguments: sp.Expr) -> tuple[sp.Expr, ...]:
    return arguments


def _within_one(z: sp.Expr) -> tuple[sp.Expr, ...]:
    return 1 - z, 1 + z


def _below_one(*arguments: sp.Expr) -> tuple[sp.Expr, ...]:
    return (1 - arguments[-1],)


def _unless_whole(order: sp.Expr, z: sp.Expr) -> tuple[sp.Expr, ...]:
    return () if order.is_integer else (z,)


def _ties(*arguments: sp.Expr) -> Iterator[sp.Expr]:
    return (first - second for first, second in combinations(arguments, 2))


def _steps(z: sp.Expr) -> tuple[sp.Expr, ...]:
    return (sp.sin(sp.pi * z),)


def _odd(sign: Sign, z: sp.Expr) -> int:
    return sign(z)


def _bessel_sign(sign: Sign, order: sp.Expr, z: sp.Expr) -> int:
    return int(sign(order + 1) > 0 and (order == 0 or sign(z) > 0))


def _between(low: Any, high: Any) -> Callable[..., tuple[Any, Any]]:
    return lambda *_: (sp.sympify(low), sp.sympify(high))


_UNIT, _RIGHT_ANGLES = _between(-1, 1), _between(-sp.pi / 2, sp.pi / 2)

# fmt: off
FUNCTIONS: dict[str, Function] = {
    "exp": _elementary("exp", inverse=sp.log, analytic=True),
    "log": _elementary("log", real_where=_all, inverse=sp.exp, sign=lambda sign, z: sign(z - 1), analytic=True),
    "expm1": Function("special.like_identity(arb.expm1, {0})", "np.expm1({0})", typed=False),
    "log1p": _elementary("log1p", typed=False),

    "Abs": Function("abs({0})", "np.abs({0})", kinks=_first, sign=lambda *_: 1, slope=sp.sign),
    "sign": Function("{0}.sgn()", "np.sign({0})", kinks=_first, slope=lambda z: sp.S.Zero),
    "Heaviside": Function("special.heaviside({0}, {1})", "np.heaviside({0}, {1})", kinks=_first),
    "Max": Function("{0}.max({1})", "np.maximum({0}, {1})", kinks=_ties),
    "Min": Function("{0}.min({1})", "np.minimum({0}, {1})", kinks=_ties),
    "floor": _elementary("floor", kinks=_steps, typed=False),
    "ceiling": _elementary("ceil", kinks=_steps, typed=False),
    "frac": Function(kinks=_steps, typed=False),

    "sin": _elementary("sin", values=_UNIT, analytic=True),
    "cos": _elementary("cos", values=_UNIT, analytic=True),
    "tan": _elementary("tan", plainer=lambda z: sp.sin(z) / sp.cos(z), quotient=(sp.sin, sp.cos),
                       poles=lambda z: [sp.cos(z)]),
    "cot": Function("{0}.cot()", plainer=lambda z: 1 / sp.tan(z), quotient=(sp.cos, sp.sin),
                    poles=lambda z: [sp.sin(z)]),
    "sec": Function("{0}.sec()", plainer=lambda z: 1 / sp.cos(z), quotient=(None, sp.cos), poles=lambda z: [sp.cos(z)]),
    "csc": Function("{0}.csc()", plainer=lambda z: 1 / sp.sin(z), quotient=(None, sp.sin), poles=lambda z: [sp.sin(z)]),
    "sinc": Function("{0}.sinc()", plainer=lambda z: sp.sin(z) / z),
    "asin": _elementary("asin", plainer=lambda z: 2 * sp.atan(z / (1 + sp.sqrt(1 - z**2))), real_where=_within_one,
                        inverse=sp.sin, values=_RIGHT_ANGLES),
    "acos": _elementary("acos", plainer=lambda z: 2 * sp.atan(sp.sqrt((1 - z) / (1 + z))), real_where=_within_one,
                        inverse=sp.cos, values=_between(0, sp.pi)),
    "atan": _elementary("atan", inverse=sp.tan, values=_RIGHT_ANGLES, sign=_odd, analytic=True),
    "acot": Function("special.acot({0})", plainer=lambda z: sp.atan(1 / z), kinks=_first),
    "atan2": Function("arb.atan2({0}, {1})", "np.arctan2({0}, {1})", kinks=_first),

    "sinh": Function("special.like_identity(arb.sinh, {0})", "np.sinh({0})", lambda z: (_exp(z) - _exp(-z)) / 2,
                     sign=_odd),
    "cosh": _elementary("cosh", plainer=lambda z: (_exp(z) + _exp(-z)) / 2, values=_between(1, sp.oo)),
    "tanh": Function("special.like_identity(arb.tanh, {0})", "np.tanh({0})", lambda z: 1 - 2 / (_exp(2 * z) + 1),
                     quotient=(sp.sinh, sp.cosh)),
    "coth": Function("{0}.coth()", plainer=lambda z: 1 / sp.tanh(z), quotient=(sp.cosh, sp.sinh), poles=_first),
    "sech": Function("{0}.sech()", plainer=lambda z: 1 / sp.cosh(z), quotient=(None, sp.cosh)),
    "csch": Function("{0}.csch()", plainer=lambda z: 1 / sp.sinh(z), quotient=(None, sp.sinh), poles=_first),
    "asinh": _elementary("asinh", plainer=lambda z: sp.sign(z) * sp.log(sp.Abs(z) + sp.sqrt(z**2 + 1)),
                         inverse=sp.sinh, sign=_odd),
    "acosh": _elementary("acosh", plainer=lambda z: sp.log(z + sp.sqrt(z**2 - 1)), real_where=lambda z: [z - 1],
                         inverse=sp.cosh, values=_between(0, sp.oo)),
    "atanh": _elementary("atanh", plainer=lambda z: (sp.log(1 + z) - sp.log(1 - z)) / 2, real_where=_within_one,
                         inverse=sp.tanh),
    "acoth": Function(plainer=lambda z: sp.atanh(1 / z)),

    "gamma": Function("{0}.gamma()", "sc.gamma({0})", real_where=_all, sign=lambda sign, z: int(sign(z) > 0),
                      quick=True, huge=True, silent=True),
    # gammaln is ln|Γ|, which is real on sympy's cut.
    "loggamma": Function("{0}.lgamma()", "np.where({0} > 0, sc.gammaln({0}), np.nan)", real_where=_all,
                         analytic=True, quick=True, huge=True),
    "polygamma": Function(real_where=_last, analytic=True, quick=True, huge=True,
                          sign=lambda sign, k, z: (1 if k.is_odd else -1) * bool(k.is_positive and sign(z) > 0)),
    "factorial": Function(plainer=lambda z: _gamma(z + 1), real_where=lambda z: [z + 1], huge=True, silent=True),
    "beta": Function("{0}.gamma() * {1}.gamma() * ({0} + {1}).rgamma()", "sc.beta({0}, {1})",
                     lambda a, b: _gamma(a) * _gamma(b) / _gamma(a + b), real_where=_all, huge=True, silent=True),
    "binomial": Function("({0} + 1).gamma() * ({1} + 1).rgamma() * ({0} - {1} + 1).rgamma()", "sc.binom({0}, {1})",
                         lambda n, k: _gamma(n + 1) / _gamma(k + 1) / _gamma(n - k + 1), huge=True, silent=True),
    "lowergamma": Function("{1}.gamma_lower({0})", real_where=_all, huge=True),
    "uppergamma": Function("{1}.gamma_upper({0})", real_where=_last, huge=True),
    "expint": Function("{1}.expint({0})", plainer=lambda n, z: z ** (n - 1) * sp.uppergamma(1 - n, z, evaluate=False),
                       real_where=_last, huge=True),
    "Ei": Function("{0}.ei()", poles=_first),
    "li": Function("{0}.li()", plainer=lambda z: sp.Ei(sp.log(z))),
    **{name: Function(f"{{0}}.{name.lower()}()") for name in ("Si", "Ci", "Shi", "Chi")},

    "erf": Function("{0}.erf()", "sc.erf({0})", lambda z: 1 - erfc(z), inverse=sp.erfinv, values=_UNIT,
                    analytic=True, quick=True),
    "erfc": Function("special.erfc({0})", "sc.erfc({0})", inverse=sp.erfcinv, sign=lambda *_: 1, quick=True,
                     silent=True),
    "erfi": Function("{0}.erfi()", "sc.erfi({0})", silent=True),
    "erfinv": Function("{0}.erfinv()", "sc.erfinv({0})", real_where=_within_one, inverse=sp.erf),
    "erfcinv": Function("{0}.erfcinv()", "sc.erfcinv({0})"),
    "log_normal_mass": Function("special.log_normal_mass({0}, {1})", "special.log_normal_mass({0}, {1})", typed=False),
    "fresnels": Function("special.fresnels({0})"),
    "fresnelc": Function("{0}.fresnel_c()"),

    "besseli": Function("special.bessel(arb.bessel_i, {0}, {1})", "sc.iv({0}, {1})", real_where=_unless_whole,
                        slope=lambda k, z: (sp.besseli(k - 1, z) + sp.besseli(k + 1, z)) / 2,  # with no pole at 0
                        sign=_bessel_sign, quick=True, silent=True),
    "besselk": Function("special.bessel(arb.bessel_k, {0}, {1})", "sc.kv({0}, {1})", real_where=_last,
                        sign=_bessel_sign, quick=True, silent=True),
    "scaled_besseli": Function(on_arrays="sc.ive({0}, {1})", typed=False),
    "scaled_besselk": Function(on_arrays="sc.kve({0}, {1})", typed=False),
    "besselj": Function("{1}.bessel_j({0})", "sc.jv({0}, {1})", real_where=_unless_whole, silent=True),
    "bessely": Function("{1}.bessel_y({0})", real_where=_last),
    "airyai": Function("{0}.airy_ai()"),
    "airybi": Function("{0}.airy_bi()"),
    "airyaiprime": Function("{0}.airy_ai(derivative=1)", typed=False),
    "airybiprime": Function("{0}.airy_bi(derivative=1)", typed=False),

    "zeta": Function(plainer=lambda s, a=sp.S.One: zeta_derivative(0, s, a), real_where=lambda s, *a: [s - 1, *a],
                     sign=lambda sign, s, *_: int(sign(s - 1) > 0), huge=True, silent=True),
    "zeta_derivative": Function(real_where=lambda order, s, a: [s - 1, a], typed=False),
    "polylog": Function("{1}.polylog({0})", real_where=_below_one, huge=True),
    "lerchphi": Function("special.lerchphi({0}, {1}, {2})", real_where=lambda z, s, a: [1 - z, a]),
    "LambertW": Function("{0}.lambertw()", real_where=lambda z, *_: [z + 1 / sp.E], inverse=lambda w: w * sp.exp(w),
                         values=lambda z, branch=0: (-sp.oo, -sp.S.One) if branch else (-sp.S.One, sp.oo)),
    "elliptic_k": Function("special.elliptic_k({0})", real_where=_below_one),
    "elliptic_e": Function("special.elliptic_e({0})", real_where=_below_one),
    "hyper": Function(real_where=lambda above, below, z: [1 - z] * (len(above) > len(below))),
}
# fmt: on
_UNKNOWN = Function()


def facts_of(node: sp.Basic) -> Function:
    """An empty row for anything but a call of a listed function."""
    listed = node.is_Function and not isinstance(node, AppliedUndef)
    return FUNCTIONS.get(type(node).__name__, _UNKNOWN) if listed else _UNKNOWN


def in_plainer_functions(node: sp.Basic) -> sp.Expr | None:
    plainer = facts_of(node).plainer
    return plainer and plainer(*node.args)
