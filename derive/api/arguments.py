"""What the public calls accept. Text is parsed as mathematics, and never run."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, TypeAlias, Union

import mpmath
import sympy as sp

from derive.declaration.model import Coordinates
from derive.models.priors import Prior

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

Expression: TypeAlias = str | sp.Basic | int | float | Fraction | Decimal | mpmath.mpf
Number: TypeAlias = Expression  # with no symbols. A float means its shortest decimal
Expressions: TypeAlias = Expression | Iterable[Expression]  # in text, separated by commas
Numbers: TypeAlias = Expressions
Conditions: TypeAlias = Expressions  # such as "0 < p < 1"
Names: TypeAlias = str | sp.Symbol | Iterable[str | sp.Symbol]  # in text, separated by spaces or commas
Definitions: TypeAlias = Mapping[str, Expression] | Mapping[sp.Symbol, Expression]
Constants: TypeAlias = Names | Definitions  # a name with no value stays a positive symbol
Coords: TypeAlias = str | Definitions | Coordinates  # "standard", "theta", "eta", or new names
PriorLike: TypeAlias = Prior | Expression  # or "jeffreys", "uniform-theta", "uniform-eta" or "uniform-standard"
Truth: TypeAlias = Mapping[str, Numbers] | Numbers  # values by name, or those of the standard parameters
Observations: TypeAlias = Union["ArrayLike", "pd.DataFrame", Sequence[Numbers]]
Renaming: TypeAlias = Mapping[str, str] | str
ScipyName: TypeAlias = tuple[str, Mapping[str, object]]  # a distribution of scipy.stats, and its keywords
