"""A response that may be a percentage of `n` trials, and not a count."""

from collections.abc import Iterator

import numpy as np

from ..data.responses import is_named_as_percentage
from ..detection.vocabulary import match_keywords
from ..errors import AmbiguousDataError, Evidence
from ..expressions.tree import Name
from ..numerics.arrays import FloatArray
from .columns import get_role_column
from .context import ScreeningContext

_COUNT_WORDS = ("n", "k", "num", "number", "count", "ncorrect", "anzahl")
_RATE_WORDS = ("accuracy", "acc", "rate", "pc", "proportion", "prop", "performance")
# Counts of many more than 100 trials rarely peak between this value and 100.
_MIN_SUSPICIOUS_MAXIMUM = 60
_MIN_SUSPICIOUS_TRIALS = 110
# Values below this maximum are counts if, as counts, they reach two-alternative chance performance on average.
_MAX_CHANCE_LEVEL_COUNT = 85
_MIN_CHANCE_PROPORTION = 0.46
_MAX_BAR_COUNT = 16


def check_percentages(context: ScreeningContext) -> Iterator[AmbiguousDataError]:
    """Ask whether whole numbers of at most 100 are counts or percentages, where the trials make both plausible."""
    source = context.sources["y"]
    if "n" not in context.sources or context.spec.noise not in ("", "binomial") or not isinstance(source.node, Name):
        return
    values, trials = context.selection.values["y"], context.selection.values["n"]
    maximum = values.max()
    if not 1 < maximum <= 100 or context.model.categories or context.model.density or values.min() < 0:
        return
    excess_count = int(np.count_nonzero(values > trials))
    if excess_count:
        is_suspicious = excess_count > max(len(values) / 3, 1)
    else:
        is_suspicious = trials.max() >= _MIN_SUSPICIOUS_TRIALS and _may_be_percentages(source.text, values, trials)
    if not is_suspicious or is_named_as_percentage(source.text) or source.text in context.table.formulas:
        return
    column, trials_name = get_role_column(context, "y"), context.sources["n"].text
    if excess_count:
        observation = f"exceeds the number of trials ({trials_name}) in {excess_count:,} rows, but never 100"
    else:
        observation = f"never exceeds {maximum:g}, although a row has up to {trials.max():g} trials"
    shown_values = values[:_MAX_BAR_COUNT].tolist()
    yield AmbiguousDataError(
        f"{column.name} {observation}. Does it hold percentages?",
        f"percentages:{column.name}",
        [("They are percentages", {"y": f"{column.expression} / 100"})],
        Evidence(
            f"{column.name} by row, and the trials",
            (*[""] * len(shown_values), "trials"),
            (*shown_values, float(trials.max())),
            (len(shown_values),),
            height_title="value",
        ),
        accept_label="" if excess_count else "They are counts",
        is_settled=excess_count == len(values),
    )


def _may_be_percentages(name: str, values: FloatArray, trials: FloatArray) -> bool:
    """Return whether `values`, which are valid as counts of `trials`, are also plausible as percentages."""
    if np.median(trials) < _MIN_SUSPICIOUS_TRIALS or np.any(values % 1) or np.any(trials % 1):
        return False  # `compute_success_counts` rejects fractional counts and trials
    if match_keywords(name, _COUNT_WORDS):
        return False
    if match_keywords(name, _RATE_WORDS):
        return True
    is_at_chance = values.max() < _MAX_CHANCE_LEVEL_COUNT and values.sum() >= _MIN_CHANCE_PROPORTION * trials.sum()
    return bool(values.max() >= _MIN_SUSPICIOUS_MAXIMUM and not is_at_chance)
