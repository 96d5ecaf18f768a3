"""What every public call does on its way in and out."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from derive.errors import InvalidInput, NoClosedForm, PrecisionNotReached
from derive.failures import Unresolved
from derive.limits import python_limits
from derive.precision import working_bits
from derive.symbolic.rational_functions import DivisionByZero, TooLarge

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run one thread at a time, whatever the caller's precision, and raise only derive's own errors."""

    @wraps(function)
    def guarded(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            with python_limits(), working_bits(64):
                return function(*arguments, **keywords)
        except Unresolved as error:
            reachable = "" if error.digits is None else f"; about {error.digits} digits are reachable"
            raise PrecisionNotReached(f"{error}{reachable}", error.digits) from None
        except DivisionByZero:
            raise InvalidInput("an expression divides by zero, or takes the logarithm of zero") from None
        except TooLarge:
            raise NoClosedForm("the exact expression is too large to work out") from None

    return guarded
