"""The stated limits, past which derive refuses at once. docs/accuracy.md lists them for users."""

from collections.abc import Iterator
from contextlib import contextmanager

from derive.errors import DeriveError, InvalidInput, PrecisionNotReached

TEXT_LENGTH = 20_000
ENTRIES = 100_000
NESTING = 60
NUMBER_DIGITS = 4_000
EXPONENT = 10_000
POLYGAMMA_ORDER = 40
DIMENSION = 40
UNCANCELLED_MDL = 10  # parameters, where det g stays a graph whose Hessian is needed
ORDER = 8
GENERAL_ORDER = 2  # off a full exponential family
DENSITY_PARAMETERS = 5
SERIES_TERMS = 100_000
TENSOR_ENTRIES = 200_000
DIGITS = 10_000
DEFAULT_DIGITS = 30
CASES = 10_000

# By the number of axes left to integrate. Four to six axes run in double precision.
QUADRATURE_DIGITS = {1: 2_000, 2: 120, 3: 30, 4: 12, 5: 12, 6: 12}
SUMMED_QUADRATURE_DIGITS = QUADRATURE_DIGITS | {2: 40}  # where each node costs a sum
QUADRATURE_WORK = 9e8  # operations on short balls, about a quarter of an hour


@contextmanager
def python_limits() -> Iterator[None]:
    """Report the limits of Python and of floats, which extreme input can meet anywhere, as derive's own errors."""
    try:
        yield
    except DeriveError:
        raise
    except RecursionError:
        raise InvalidInput("the input is nested too deeply") from None
    except (OverflowError, ValueError) as error:
        if "integer string conversion" in str(error):
            raise InvalidInput(f"a number is past the limit of {NUMBER_DIGITS} digits") from None
        if isinstance(error, OverflowError) or "too large" in str(error):
            raise PrecisionNotReached(f"a number is too large to compute with ({error})") from None
        raise
