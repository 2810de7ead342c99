"""A further code in a binary response, which would change the likelihood, or in a choice among few options."""

import math
import re
from collections.abc import Iterator

import numpy as np

from ..data.selection import INPUT_ROLE_PREFIX
from ..errors import AmbiguousDataError, Evidence
from ..expressions.parser import parse_expression
from ..expressions.tree import Call
from ..formatting import format_count
from ..numerics.arrays import BoolArray, FloatArray
from .columns import build_filter_remedy, format_exclusion_label, get_role_column
from .context import ScreeningContext
from .distributions import build_histogram, subsample_rows

MISSED_RESPONSE_PATTERN = re.compile(r"(?i)0|-\d+|99+|\W+|none|no.?(resp|ans|key).*|miss.*|time.?out|too.*")
# A value may be a missed-response code if its frequency is below this fraction of the expected frequency.
MAX_MISSED_RESPONSE_FRACTION = 0.2
_MAX_EXTRA_CODES = 3
_MIN_ROWS = 12
_MAX_DETACHED_FRACTION = 0.3
_MAX_ADJACENT_FRACTION = 0.1
_MAX_INTERMEDIATE_FRACTION = 0.05
_MIN_UNREWARDED_ROWS = 3


def check_binary_response(context: ScreeningContext) -> Iterator[AmbiguousDataError]:
    """Ask about the few rows that keep a response of 0 and 1 from being binary."""
    model, spec, values = context.model, context.spec, context.selection.values["y"]
    is_flag = model.response.kind == "flag"
    if len(values) < _MIN_ROWS or context.sources.keys() & {"n", "sd"} or spec.noise not in ("", "binomial"):
        return
    if (model.density and not is_flag) or model.categories or model.default_noise not in ("", "binomial"):
        return
    sample = subsample_rows(values)
    if 2 * (np.count_nonzero(sample == 0) + np.count_nonzero(sample == 1)) <= len(sample):
        return
    extra_mask = (values != 0) & (values != 1)
    codes = np.unique(values[extra_mask])
    if not 0 < len(codes) <= _MAX_EXTRA_CODES or not _are_extra_codes(context, values, codes):
        return
    column, extra_count = get_role_column(context, "y"), int(np.count_nonzero(extra_mask))
    code_list = " or ".join(f"{code:g}" for code in codes)
    condition = " and ".join(f"{column.expression} != {code:.17g}" for code in codes)
    can_be_measured = not (is_flag or spec.noise or model.default_noise)
    if model.predicts_probability and np.any(np.abs(codes - 0.5) > 1):
        can_be_measured = False
    yield AmbiguousDataError(
        f"{column.name} is 0 or 1, except for {code_list} in {format_count(extra_count, 'row')}. "
        "Does that mark a missed or invalid response?",
        f"third-code:{column.name}",
        [
            build_filter_remedy(context, format_exclusion_label(extra_count), condition),
            (f"Count {code_list} as 0", {"y": f"{column.expression} == 1"}),
        ],
        build_histogram(column.name, values[~extra_mask], extra_bar=(code_list, extra_count)),
        accept_label="Fit the numbers, with normal noise" if can_be_measured else "",
    )


def check_choice_labels(context: ScreeningContext) -> Iterator[AmbiguousDataError]:
    """Ask about a rare missed-response label that a learning model would treat as an option on every trial."""
    labels = context.selection.labels.get("y", ())
    if len(labels) <= 2 or context.model.depends_on != "history":
        return
    column = get_role_column(context, "y")
    counts = np.bincount(column.values.astype(np.intp))
    used_codes = np.flatnonzero(counts)
    if len(used_codes) <= 2:
        return
    for index, code in enumerate(used_codes):
        label, count = labels[code], int(counts[code])
        is_rare = count < MAX_MISSED_RESPONSE_FRACTION * len(column.values) / len(used_codes)
        if not is_rare or '"' in label:
            continue
        other_labels = [labels[other] for other in used_codes if other != code]
        if MISSED_RESPONSE_PATTERN.fullmatch(label) or _is_foreign_label(
            context, label, other_labels, column.values == code
        ):
            operand = label if re.fullmatch(r"-?\d+", label) else f'"{label}"'
            yield AmbiguousDataError(
                f'{column.name} is "{label}" in only {format_count(count, "row")}. Does that mark a missed response?',
                f"third-code:{column.name}:{label}",
                [build_filter_remedy(context, format_exclusion_label(count), f"{column.expression} != {operand}")],
                Evidence(
                    column.name,
                    tuple(labels[used] for used in used_codes),
                    tuple(counts[used_codes].tolist()),
                    (index,),
                ),
                accept_label=f"It is one of {len(used_codes)} options",
            )


def _is_foreign_label(context: ScreeningContext, label: str, other_labels: list[str], row_mask: BoolArray) -> bool:
    """Return whether `label`, chosen in the rows `row_mask`, is unlike the options `other_labels`.

    It is if it is a number detached from consecutive numbers, a word among numbers or single keys, or a third word
    that always has a reward of 0.
    """
    is_word = len(label) > 2 and label.replace(" ", "").replace("_", "").isalpha()
    if all(other.isdecimal() for other in other_labels):
        numbers = [int(other) for other in other_labels]
        is_consecutive = max(numbers) - min(numbers) == len(numbers) - 1
        return is_word or (is_consecutive and label.isdecimal() and int(label) > 2 * max(numbers) + 2)
    if not is_word:
        return False
    if all(len(other) == 1 for other in other_labels):
        return True
    rewards = context.selection.values.get(INPUT_ROLE_PREFIX + "reward")
    if rewards is None or len(other_labels) > 2:
        return False
    return bool(np.count_nonzero(row_mask) >= _MIN_UNREWARDED_ROWS and not rewards[row_mask].any())


def _are_extra_codes(context: ScreeningContext, values: FloatArray, codes: FloatArray) -> bool:
    """Return whether `codes` are foreign to the 0 and 1 of `values`, and not part of a count or a rating scale."""
    zero_count, one_count = int(np.count_nonzero(values == 0)), int(np.count_nonzero(values == 1))
    extra_count = len(values) - zero_count - one_count
    fraction = extra_count / len(values)
    if np.any((codes > 0) & (codes < 1)):  # valid proportions
        is_half_credit = codes.tolist() == [0.5] and min(zero_count, one_count) > 4 * extra_count
        return is_half_credit and fraction < _MAX_INTERMEDIATE_FRACTION
    if np.any(codes != np.round(codes)):
        return False
    if _predicts_probability(context):
        return True
    if not (zero_count and one_count):
        return False
    if 2 in codes:
        # A count of two binomial trials has the fewest twos of any common count distribution.
        expected_count = one_count**2 / (4 * zero_count)
        return fraction < _MAX_ADJACENT_FRACTION and extra_count < expected_count - 2.5 * math.sqrt(expected_count)
    if -1 in codes:
        return fraction < _MAX_ADJACENT_FRACTION
    is_poisson_tail = float(codes.max()) <= 4 and extra_count <= 2 and 2 * one_count < zero_count
    return fraction < _MAX_DETACHED_FRACTION and not is_poisson_tail


def _predicts_probability(context: ScreeningContext) -> bool:
    """Return whether the model declares a probability, or is a formula whose outermost function is a sigmoid."""
    model = context.model
    if model.predicts_probability or model.response.kind == "flag" or context.spec.noise == "binomial":
        return True
    if not model.is_formula:
        return False
    tree = parse_expression(model.name, "model")
    return isinstance(tree, Call) and tree.operation in ("logistic", "pnorm")
