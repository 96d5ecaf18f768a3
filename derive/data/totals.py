"""Rows that are no observations: those that sum up others, told by label and by arithmetic, and comments."""

import math
import re
import string
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import takewhile

import numpy as np
import pandas as pd

from derive.data.cells import shape
from derive.evaluation.on_arrays import Array

_STATISTICS: dict[str, list[Callable[[Array], float]]] = {
    "total totals subtotal subtotals sum sums all overall combined summe gesamt insgesamt zwischensumme somme totale "
    "totaux totaal suma soma summa итого всего 合計 合计 总计 σ ∑": [np.sum],
    "mean means average averages avg all overall mittelwert mittel durchschnitt moyenne media média promedio "
    "gemiddelde ø": [np.mean],
    "median médiane mediana": [np.median],
    "sd std stdev stddev stdv dev deviation stabw standardabweichung σ": [np.std, lambda x: np.std(x, ddof=1)],
    "var variance varianz": [np.var, lambda x: np.var(x, ddof=1)],
    "se sem stderr error": [lambda x: np.std(x, ddof=1) / math.sqrt(len(x))],
    "min minimum lowest": [np.min],
    "max maximum highest": [np.max],
    "range": [np.ptp],
    "n count anzahl": [len],
}
_WORDS = {word for words in _STATISTICS for word in words.split()}
_BESIDE_A_NAME = {word for words in list(_STATISTICS)[:3] for word in words.split()}  # as in North total
_FILLERS = {"standard", "st", "value", "sample", "grand", "sub"}
# These need no arithmetic. Other words do: SD is a state, Max a name, and average a rating.
_PLAIN = re.compile(
    r"(overall )?(totals?|sum|mean|median|avg|variance|minimum|maximum|st(d|andard)? ?(dev|deviation|err|error)|std"
    r"|summe|gesamt|insgesamt|mittelwert|durchschnitt|moyenne|totale|totaal|promedio|итого|合計|合计)"
)
_PLAIN_AT_THE_END = re.compile(r"(totals?|sum|mean|average)\b")
_PLAIN_IF_REPEATED = re.compile(r"(grand|sub) ?totals?\b|zwischensumme")
_TO_SPACES = str.maketrans(dict.fromkeys(string.punctuation + string.digits, " "))
_SAMPLE = 200
# The odds against chance from which a row that equals the sum of the others is refused with no label to say so.
_ODDS_AT_THE_END, _ODDS_ELSEWHERE = 25, 1000


def summary_rows(numbers: Sequence[Array], labels: Sequence[Array], groups: Array | None) -> dict[int, str]:
    """Rows and reasons. `labels` are the columns of text, and `groups` is the one that divides the fit, if any."""
    with np.errstate(all="ignore"):
        found = {row: why for cells in labels for row, why in _labelled(numbers, cells, cells is groups)}
        found |= {row: why for cells in labels[:1] for row, why in _commented(cells)}
        return found or dict(_unlabelled(numbers, labels))


def _commented(cells: Array) -> Iterator[tuple[int, str]]:
    if "#" in "".join(cells):
        rows = [row for row, cell in enumerate(cells) if cell.startswith("#") and not cell.endswith(("!", "?"))]
        yield from ((row, "this row is commented out") for row in rows if 2 * len(rows) < len(cells))


def _words(text: str) -> list[str]:
    return text.casefold().translate(_TO_SPACES).split()


def _candidates(cells: Array) -> dict[str, Array]:
    """The rows of each label that may name a statistic. A blank among labels may stand for a sum."""
    if not (cells == "").any() and _WORDS.isdisjoint(_words(" ".join(cells))):
        return {}
    found = defaultdict(list)
    for label, rows in pd.Series(cells).groupby(cells, sort=False).indices.items():
        words = _words(re.sub(r"(?<=\w)\s*\(.*\)", "", label))
        if not label.strip() or _BESIDE_A_NAME.intersection(words) or (words and set(words) <= _WORDS | _FILLERS):
            found[" ".join(words)].append(rows)
    return {label: np.sort(np.concatenate(rows)) for label, rows in found.items()}


def _labelled(numbers: Sequence[Array], cells: Array, divides: bool) -> Iterator[tuple[int, str]]:
    if not (candidates := _candidates(cells)):
        return
    marked = np.sort(np.concatenate([rows for label, rows in candidates.items() if label] or [candidates[""]]))
    columns = [_Others(values, marked) for values in numbers]
    single = {rows[0] for label, rows in candidates.items() if label and len(rows) == 1}
    foot = list(takewhile(single.__contains__, reversed(range(len(cells)))))
    for label, rows in candidates.items():
        if len(rows) == 1:
            at_foot = rows[0] in foot and (1 < len(foot) < len(cells) or _PLAIN_AT_THE_END.match(label))
            plain = bool(at_foot or _PLAIN.fullmatch(label))
        elif divides if label else 2 * len(rows) > len(cells) - 2:
            continue  # a group of its own spoils no other, and where most labels are blank a blank says nothing
        else:
            plain = False
        if plain or _PLAIN_IF_REPEATED.match(label):
            yield from ((row, f"{cells[row].strip()!r} marks a summary") for row in rows.tolist())
            continue
        others = columns if label else [_Others(values, rows) for values in numbers]
        votes = [c.summed_up_by(rows, label.split() or ["sum"]) for c in others if not np.isnan(c.values[rows]).all()]
        # A rate beside the counts is no sum, while among many columns some minimum or mean agrees by chance.
        if any(votes) and (2 * sum(votes) >= len(votes) or re.search("total|sum|^$", label)):
            why = "{!r} marks a summary" if label else "this row has no label and is the sum of others"
            yield from ((row, why.format(cells[row].strip())) for row in rows.tolist())


class _Others:
    """A column of numbers, apart from the rows that are `marked` as possible summaries."""

    def __init__(self, values: Array, marked: Array) -> None:
        self.values, self.kept = values, np.delete(np.arange(len(values)), marked)
        self.ends = np.concatenate([[0], np.flatnonzero(np.diff(self.kept) > 1) + 1, [len(self.kept)]])
        self._of = cache(self._statistic)

    def _statistic(self, function: Callable[[Array], float], start: int, stop: int) -> float:
        values = self.values[self.kept[start:stop]]
        values = values[~np.isnan(values)]
        if np.count_nonzero(values) < 2 or (function not in (np.sum, len) and not np.ptp(values)):
            return math.nan  # any row like these would agree
        return float(function(values))

    def summed_up_by(self, rows: Array, words: list[str]) -> bool:
        """Whether most of these rows hold their statistic: of all the others, or of the run above or below."""
        functions = [f for names, own in _STATISTICS.items() if set(words) & set(names.split()) for f in own]
        whole = (0, len(self.kept))
        if np.sum in functions and _agrees(float(np.nansum(self.values[rows])), self._of(np.sum, *whole)):
            return True
        agreeing = 0
        for row in (rows := rows[:_SAMPLE]):
            run, spans = int(np.searchsorted(self.ends, np.searchsorted(self.kept, row))), [whole]
            if len(rows) > 1 or _BESIDE_A_NAME.intersection(words):
                spans += [(self.ends[k], self.ends[k + 1]) for k in (run - 1, run) if 0 <= k < len(self.ends) - 1]
            agreeing += any(_agrees(self.values[row], self._of(f, *span)) for f in functions for span in spans)
        return 2 * agreeing > len(rows)


def _last_place(value: float) -> float:
    return 10.0 ** min(0, int(Decimal(f"{value:.12g}").normalize().as_tuple().exponent))


def _agrees(written: float, computed: float) -> bool:
    """Up to the rounding of what is written. Small whole numbers would agree too often by that."""
    if not (math.isfinite(written) and math.isfinite(computed)):
        return False
    rounding = _last_place(written) / 2 if written % 1 or abs(written) >= 100 else 0
    return abs(written - computed) <= rounding + 1e-11 * abs(written)


def _unlabelled(numbers: Sequence[Array], labels: Sequence[Array]) -> Iterator[tuple[int, str]]:
    """A sum can come about by chance, as in 1, 2, 3, 6. So it must be long odds, or the row must stand out."""
    last, odds = len(numbers[0]) - 1, defaultdict(set)
    for values in numbers:
        present = ~np.isnan(values)
        total, count = float(np.sum(values, where=present)), int(np.count_nonzero(present))
        terms = int(np.count_nonzero(present & (values != 0))) - 1
        for row in {0, last, int(np.argmax(values == np.fmax.reduce(values)))}:
            value = float(values[row])
            if value and math.isfinite(value) and terms > 1:
                # A total of decimals is often rounded apart from its terms, and is then some last places off.
                slack = 0 if _agrees(value, total - value) else _last_place(value) * math.sqrt(terms) * bool(value % 1)
                if _agrees(value, total - value) or abs(2 * value - total) <= slack < abs(value) / _ODDS_AT_THE_END:
                    step = max(_common_step(values), _last_place(value), 2 * slack)
                    odds[row].add(round(abs(value) / step * (terms - 1)))
        if count > 3 and _agrees(values[last], total / count) and _only_blank(numbers, labels, last):
            yield last, "this row has no label and is the mean of the others"
    for row, each in odds.items():  # a set, so that columns in proportion count once
        if math.prod(each) > (_ODDS_AT_THE_END if row == last else _ODDS_ELSEWHERE) or (
            row in (0, last) and (_only_blank(numbers, labels, row) or any(_odd(cells, row) for cells in labels))
        ):
            yield row, "this row is the sum of the others"


def _common_step(values: Array) -> float:
    """The greatest number of which all are multiples."""
    exact = [Fraction(f"{value:.12g}") for value in values[np.isfinite(values)][:_SAMPLE]]
    return math.gcd(*(x.numerator for x in exact)) / math.lcm(*(x.denominator for x in exact))


def _only_blank(numbers: Sequence[Array], labels: Sequence[Array], row: int) -> bool:
    """Whether this row alone lacks a label, which may be a number in the first column."""
    blanks = [np.isnan(numbers[0]), *(cells == "" for cells in labels)]
    return any(blank[row] and blank.sum() == 1 for blank in blanks)


def _odd(cells: Array, row: int) -> bool:
    """Whether the other labels are of one shape, as years and codes are, and this one is not."""
    others = np.delete(cells, row)[:_SAMPLE]
    shapes = {shape(cell.strip()) for cell in others}
    return len(others) > 2 and len(shapes) == 1 and shape(cells[row].strip()) not in shapes
