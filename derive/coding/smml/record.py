"""A finished code book as plain data, and its form in JSON."""
# ruff: noqa: RUF009

import json
import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import mpmath
import numpy as np

from derive import limits
from derive.certainty import Certainty
from derive.errors import InvalidInput
from derive.evaluation.balls import as_mpf
from derive.evaluation.on_arrays import Array
from derive.precision import bits_for, working_bits

FORMAT, VERSION = "derive code book", 1
GAIN = 1e-12  # nats: a further region that saves less is not worth adding
VERDICTS = {  # {} stands for the word 'proved', where it holds
    "global": "a {}global optimum",
    "bounded": "the shortest book that leaves the tail in one cell; one that cuts it may gain up to the tail error",
    "local": "a local minimum by its Hessian, and the shortest book found",
    "stationary": "a stationary point whose Hessian is too near to singular to prove a minimum",
    "saddle": "a saddle point: its Hessian has a negative eigenvalue",
    "unconverged": "not yet a stationary point",
    "intervals": "the {}best partition into so many intervals",
}


def _numbers(*shape: str, precise: bool = False, optional: bool = False) -> Any:
    """A field that holds numbers. The precise ones are mpmath's when digits were asked for."""
    metadata = {"shape": shape, "precise": precise, "optional": optional}
    return field(default=None, metadata=metadata) if optional else field(metadata=metadata)


@dataclass(frozen=True, eq=False, kw_only=True)
class Record:
    """Positions are means of the statistic, except `firsts`, which are totals."""

    family: str = ""
    prior: str = ""
    names: tuple[str, ...] = ()  # of the standard parameters
    n: int = 1
    asked: int | None = None
    method: str
    marginal: str
    optimality: str
    digits: int
    precise: bool = False
    steps: int | None = None
    notes: tuple[str, ...] = ()
    support: tuple[str, ...] = ()  # what is positive there, in m1, m2, …
    firsts: tuple[int, ...] = ()  # of each cell of a discrete sum
    last: int | None = None
    q: Array = _numbers("regions", precise=True)
    theta: Array = _numbers("regions", "size", precise=True)
    eta: Array = _numbers("regions", "size", precise=True)
    standard: Array = _numbers("regions", "size", precise=True)
    length: Any = _numbers(precise=True)
    excess: Any = _numbers(precise=True)
    length_error: float = _numbers()
    excess_error: float = _numbers()
    residuals: Array = _numbers("regions", "two")
    resolution: Array | None = _numbers("regions", "size", optional=True)  # the standard values' errors
    offsets: Array | None = _numbers("regions", optional=True)  # λ_i = offset_i + n θ_i·mean
    cuts: Array | None = _numbers("ends", precise=True, optional=True)  # with both ends of the support
    curvature: float | None = _numbers(optional=True)
    tail_error: float | None = _numbers(optional=True)
    outline: Array | None = _numbers("two", "any", optional=True)  # of the marginal, in one dimension
    gaussian: Array | None = _numbers("any", "size", optional=True)  # its mean, then its covariance

    @property
    def certainty(self) -> Certainty:
        """Proved where every partition was tried, and no number rests on a quadrature."""
        proved = self.last is not None and self.marginal == "closed form"
        return Certainty.PROVED if proved else Certainty.CHECKED

    @property
    def digits_of_optimum(self) -> int:
        """`digits`, or as many of the best book's length as the tail leaves certain."""
        if self.tail_error is None or self.tail_error <= GAIN:
            return self.digits
        ratio = abs(float(self.length)) / self.tail_error
        return min(self.digits, int(math.log10(ratio))) if 1 < ratio < math.inf else 0


def qualified(record: Record) -> Record:
    """A count's verdict holds among the books that leave the tail whole, and for all only if the tail cannot matter."""
    if record.tail_error is None or record.tail_error <= GAIN:
        return record
    return replace(record, optimality="bounded")


def stored(values: Any, digits: int) -> Array:
    """mpmath's numbers, from numbers or text, at the one precision that a book of these digits has."""
    with working_bits(bits_for(digits) + 16):
        return np.array(np.frompyfunc(as_mpf, 1, 1)(np.array(values, object)), object)


def _written(value: Any, bits: int) -> Any:
    """Exactly: an mpf becomes its decimal digits, with enough to spare that they read back as the same bits."""
    if isinstance(value, np.ndarray | list | tuple):
        return [_written(entry, bits) for entry in value]
    if hasattr(value, "_mpf_"):
        return str(mpmath.libmp.to_str(value._mpf_, mpmath.libmp.repr_dps(max(value._mpf_[3], bits))))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    return value


def to_data(record: Record) -> dict[str, Any]:
    bits = bits_for(record.digits) + 16
    return {"format": FORMAT, "version": VERSION} | {
        f.name: _written(getattr(record, f.name), bits) for f in fields(record)
    }


_KINDS = {"names": str, "notes": str, "support": str, "firsts": int}


def _read(data: dict[str, Any]) -> Record:
    sizes = {"regions": len(data["q"]), "ends": len(data["q"]) + 1, "size": len(data["names"]), "two": 2}
    if not 0 <= data["digits"] <= limits.DIGITS or data["optimality"] not in VERDICTS or not data["n"] >= 1:
        raise ValueError("its digits, n or optimality are out of range")
    values = {}
    for entry in fields(Record):
        value, shape = data[entry.name], entry.metadata.get("shape")
        if entry.name in _KINDS:
            value, good = tuple(value), isinstance(value, list) and all(type(v) is _KINDS[entry.name] for v in value)
        elif shape is None or (value is None and entry.metadata["optional"]):
            good = value is None if shape is not None else isinstance(value, entry.type)  # type: ignore[arg-type]
        else:
            if entry.metadata["precise"] and data["precise"]:
                value = stored(value, data["digits"])
            else:
                value = np.array(value, float)
            good = value.ndim == len(shape) and all(
                sizes.get(s, k) == k for s, k in zip(shape, value.shape, strict=True)
            )
            value = value if shape else value.item()
        if not good:
            raise ValueError(f"{entry.name} has the wrong type or shape")
        values[entry.name] = value
    if len(values["firsts"]) != sizes["regions"] and values["offsets"] is None:
        raise ValueError("it has no partition")
    if not all(map(math.isfinite, [values["length"], *values["q"]])) or min(values["q"]) < 0:
        raise ValueError("its length or probabilities are out of range")
    return qualified(Record(**values))


def from_json(text: str) -> Record:
    try:
        data = json.loads(text)
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(f"this is not a saved code book: {error}") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InvalidInput("this is not a saved code book")
    if data.get("version") != VERSION:
        raise InvalidInput(f"this code book has version {data.get('version')!r}, and derive reads version {VERSION}")
    try:
        return _read(data)
    except KeyError as error:
        raise InvalidInput(f"the saved code book is damaged: {error} is missing") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidInput(f"the saved code book is damaged: {error}") from None
