"""From results to the screen and JSON."""

import math
from typing import Any

from derive.api.estimate import Estimate
from derive.errors import DeriveError


def rendered(document: Any, form: str, style: Any = None) -> str:
    from derive.public_calls import public
    from derive.reports.render import rendered

    return public(rendered)(document, form, style)


def json_number(value: Any, digits: int) -> float | str:
    """A string for an infinity, and for more digits or range than a double holds."""
    from derive.reports.document import number

    text = number(value, digits)
    short = len(text.lstrip("-").partition("e")[0].replace(".", "").strip("0")) <= 15
    return float(text) if short and math.isfinite(float(text)) and (abs(float(text)) > 1e-300 or not value) else text


def json_error(error: DeriveError) -> dict[str, str]:
    return {"error": type(error).__name__, "reason": str(error)}


def json_estimate(estimate: Estimate) -> dict[str, Any]:
    found: dict[str, Any] = {"digits": estimate.digits, "method": estimate.method}
    found |= {"certainty": estimate.certainty.value, "in_domain": estimate.in_domain, "warnings": estimate.warnings()}
    for key in estimate.keys:
        if isinstance(values := estimate.outcome(key), DeriveError):
            found[key] = json_error(values)
        else:
            found[key] = {name: json_number(value, estimate.digits) for name, value in values.items()}
    return found


def json_standard_errors(estimate: Estimate, asked: int | None) -> dict[str, Any]:
    """Plain numbers, unless more digits were asked for than a double holds."""
    digits = asked or min(estimate.digits, 15)
    try:
        errors = {name: json_number(error, digits) for name, error in estimate.errors("standard", digits).items()}
    except DeriveError as error:
        return {"standard_errors": json_error(error)}
    return {"standard_errors": errors, "standard_error_digits": digits}
