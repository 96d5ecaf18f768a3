"""What the text of a cell looks like."""

import re

_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?\d+/\d+|true|false", re.IGNORECASE | re.ASCII)
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d|(19|20)\d\d([-/ ]?[a-z]\d|[-/]\d\d$)|\d+[-/. ]*({_MONTH})|\d\d?:\d\d", re.IGNORECASE
)
_PREFIX = r"(ca?|approx|about|over|under|rs|kr)[. ]|usd|eur|gbp|chf|jpy|cad|aud|inr|[a-z]{1,2}\$"
_QUANTITY = re.compile(rf"({_PREFIX})?[^\w#]*\d", re.IGNORECASE)
_NO_VALUE = re.compile(r"[-–—.?*]+|[-+]?(inf|infinity|∞)|#[a-z/0]+[!?]|n\.[ad]\.?|missing|unknown|trace", re.IGNORECASE)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_quantity(cell: str) -> bool:
    """A number, plain or as in $12.5, 6+, <0.1, 3 mm or 1 200. A date or a time of day is not one."""
    return is_number(cell) or (bool(_QUANTITY.match(cell)) and not _DATE.match(cell))


def may_be_value(cell: str) -> bool:
    """Whether a cell above numbers could be one of them, or a mark in the place of one."""
    return is_number(cell) or bool(_QUANTITY.match(cell) or _NO_VALUE.fullmatch(cell))


def shape(cell: str) -> str:
    """What like cells share: S7 and T12 are both a0, and every number is 0."""
    return "0" if is_number(cell) else re.sub(r"\d+", "0", re.sub(r"[^\W\d]", "a", cell))
