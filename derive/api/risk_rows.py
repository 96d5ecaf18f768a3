"""What `compare` and `redundancy` share: their cases, and their tables of results."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from derive import limits
from derive.api.arguments import Numbers, Truth
from derive.errors import InvalidInput, require_numbers
from derive.estimators.rule import Rule
from derive.files import read_path, replacing
from derive.laws.true_parameter import TrueParameter, read_truths
from derive.laws.weighted_means import NOT_COMPUTED
from derive.public_calls import public
from derive.reports.display import Displayed
from derive.reports.risk_plot import Point, draw, require_plotting, save
from derive.symbolic.arguments import parse_numbers, whole_number

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MAX_N, MAX_SAMPLES = 10**7, 10**7


@dataclass(frozen=True, repr=False)
class Rows(Sequence, Displayed):
    """A table whose rows have an estimator, a truth, an n and numbers."""

    rows: tuple[Any, ...]

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]

    def __len__(self) -> int:
        return len(self.rows)

    def to_pandas(self) -> "pd.DataFrame":
        """One row each, with columns such as truth.p and bias.p."""
        import pandas as pd

        return pd.json_normalize([asdict(row) for row in self.rows])

    def plot(self, path: str | Path | None = None) -> "Figure":
        """A matplotlib figure with a panel for each column, saved if a path is given."""
        figure = draw([Point(r.estimator, r.truth, r.n, r.numbers(), r.method != NOT_COMPUTED) for r in self.rows])
        if path is not None:
            require_plotting(read_path(path))
            with replacing(path) as draft:
                save(figure, draft)
        return figure


@public
def read_cases(
    rule: Rule, truth: Truth, n: Numbers, samples: int | None, seed: int
) -> tuple[list[TrueParameter], list[int]]:
    require_numbers(rule.symbolic)
    sizes = [whole_number(int(size) if size.is_Integer else size, "n", 1, MAX_N) for size in parse_numbers(n, "n")]
    whole_number(2 if samples is None else samples, "samples", 2, MAX_SAMPLES)
    whole_number(seed, "seed", 0, 2**63)
    truths = read_truths(rule.likelihood, truth)
    if not 0 < len(truths) * len(sizes) <= limits.CASES:
        raise InvalidInput(f"there must be from 1 to {limits.CASES} pairs of a truth and an n")
    return truths, list(dict.fromkeys(sizes))
