"""Observations as public calls take them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from derive.api.arguments import Observations
from derive.api.family import Family
from derive.errors import InvalidInput

if TYPE_CHECKING:
    from derive.data.fitting import Data, RowData


def data_of(
    family: Family,
    data: Observations,
    weights: Observations | None,
    unit: str | None,
    exposure: Observations | None,
    censored: Observations | None,
) -> Data | RowData:
    from derive.data.columns import from_python
    from derive.data.fitting import read_data
    from derive.data.support import Reading

    if exposure is not None and censored is not None:
        raise InvalidInput("a total over an exposure cannot also be censored")
    name, last = ("exposure", exposure) if censored is None else ("censored", censored)
    records = from_python(data, weights, len(Reading(family.model, unit).x), last, name)
    return read_data(family.likelihood, records, unit, None if last is None else name)
