"""The same data under two file names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
import pandas as pd

from ..data.selection import compute_combination_codes
from ..detection.participants import FILE_COLUMN, has_file_column, sample_raw_values
from ..errors import AmbiguousDataError, Evidence, Remedy
from ..numerics.arrays import BoolArray, IndexArray
from .context import ScreeningContext

_FINGERPRINT_LENGTHS = (8, 24)  # consecutive responses; the shorter serves responses with many distinct values
_MAX_COMPARED_PAIRS = 2000
_MAX_COMPARED_COLUMNS = 30
_MIN_ROW_COUNT = 3
_MAX_MISMATCH_FRACTION = 0.1  # of the mismatches that independent files would have
_MIN_EXPECTED_MISMATCHES = 10  # below this, two participants near ceiling can agree by chance
_MIN_DISTINCT_RESPONSES = 5
_MAX_FILES_FOR_SHORT_MATCH = 10
_MAX_FILES_IN_FILTER = 3
_MAX_BAR_COUNT = 30
_COPY_SUFFIX = re.compile(r"\s*\(\d+\)|[ _-]+(copy|kopie|copie|copia|backup|old)\b.*|^copy of ", re.IGNORECASE)


def check_duplicate_files(context: ScreeningContext) -> Iterator[AmbiguousDataError]:
    """Ask about files whose selected rows repeat those of another file, apart from a few edited or missing rows."""
    table = context.table
    if not has_file_column(table):
        return
    file_names = [origin.file_name for origin in table.origins]
    stops = np.cumsum([len(origin.row_numbers) for origin in table.origins]) * max(len(table.melted_columns), 1)
    order = np.argsort(context.selection.rows, kind="stable")
    file_indices = np.split(order, np.searchsorted(context.selection.rows[order], stops[:-1]))

    originals: dict[int, int] = {}  # the index of the file that each copy repeats
    for pair in _list_similar_pairs(context, file_indices):
        original, copy = sorted(pair, key=lambda index: (-len(file_indices[index]), len(file_names[index])))
        if copy in originals or original in originals:
            continue
        stems = {_COPY_SUFFIX.sub("", file_names[index].rpartition(".")[0]) for index in pair}
        if _is_copy(context, file_indices[original], file_indices[copy], is_named_as_copy=len(stems) == 1):
            originals[copy] = original
    if not originals:
        return

    copy, original = next(iter(originals.items()))
    message = f'"{file_names[copy]}" repeats the rows of "{file_names[original]}"'
    if len(originals) == 1:
        message += ", so they would count twice. Is it a copy?"
        choices = [(f"Leave out {file_names[index]}", [index]) for index in (copy, original)]
    else:
        message += f", and {len(originals):,} files in all repeat another, so they would count twice. Are they copies?"
        choices = [(f"Leave out the {len(originals):,} copies", list(originals))]
    remedies: list[Remedy] = [(label, _build_exclusion(context, indices, file_indices)) for label, indices in choices]
    charted = list(dict.fromkeys([*(index for pair in originals.items() for index in pair), *range(len(file_names))]))
    charted = sorted(charted[:_MAX_BAR_COUNT])
    evidence = Evidence(
        FILE_COLUMN,
        tuple(file_names[index] for index in charted),
        tuple(len(file_indices[index]) for index in charted),
        tuple(position for position, index in enumerate(charted) if index in originals),
    )
    key = f"duplicate-files:{file_names[copy]}"
    yield AmbiguousDataError(message, key, remedies, evidence, accept_label="Keep every file")


def _list_similar_pairs(context: ScreeningContext, file_indices: list[IndexArray]) -> list[tuple[int, int]]:
    """Return the pairs of files whose responses agree at the start, just after it, or at the end."""
    response = context.selection.values["y"]
    files_by_fingerprint = defaultdict(set)
    for file_index, indices in enumerate(file_indices):
        if len(indices) < _MIN_ROW_COUNT:
            continue
        short_length, long_length = _FINGERPRINT_LENGTHS
        is_varied = len(set(response[indices[:short_length]].tolist())) >= _MIN_DISTINCT_RESPONSES
        for length in _FINGERPRINT_LENGTHS if is_varied else (long_length,):
            for position, window in enumerate((indices[:length], indices[length : 2 * length], indices[-length:])):
                if len(window) >= _MIN_ROW_COUNT:
                    files_by_fingerprint[position, response[window].tobytes()].add(file_index)
    # A fingerprint that few files share is the most informative.
    buckets = sorted(files_by_fingerprint.values(), key=len)
    pairs = (pair for bucket in buckets for pair in combinations(sorted(bucket), 2))
    return sorted(set(islice(pairs, _MAX_COMPARED_PAIRS)))


def _is_copy(context: ScreeningContext, original: IndexArray, copy: IndexArray, is_named_as_copy: bool) -> bool:
    """Return whether the selected rows at the indices `copy` agree with those at `original` far beyond chance."""
    table, selection = context.table, context.selection
    response = selection.values["y"]
    match_masks = _match_rows(response[original], response[copy])
    if _count_mismatches(match_masks) > _MAX_MISMATCH_FRACTION * len(copy):
        return False
    for name in table.column_names[:_MAX_COMPARED_COLUMNS]:
        codes = pd.factorize(sample_raw_values(table, name, selection.rows[np.concatenate([original, copy])]))[0]
        original_codes, copy_codes = codes[: len(original)], codes[len(original) :]
        if np.ptp(copy_codes) > 0:  # a copy may have a new name, label or date
            match_masks &= _match_rows(original_codes, copy_codes)
    mismatch_count = _count_mismatches(match_masks)
    if is_named_as_copy and mismatch_count == 0:
        return True

    # Independent files differ about as often as successive responses in the same condition of one file do.
    predictors = [values[copy] for role, values in selection.values.items() if role != "y"]
    conditions = compute_combination_codes(predictors, len(copy))
    order = np.argsort(conditions, kind="stable")
    change_mask = np.diff(response[copy][order]) != 0
    is_varied = len(np.unique(response[copy])) >= _MIN_DISTINCT_RESPONSES
    if not is_varied and 2 * (conditions.max() + 1) <= len(copy):
        change_mask &= np.diff(conditions[order]) == 0
    expected_count = np.count_nonzero(change_mask)
    if expected_count < _MIN_EXPECTED_MISMATCHES + np.log(len(table.origins)):
        is_identical = mismatch_count == 0 and len(copy) == len(original)
        return is_identical and is_varied and len(table.origins) <= _MAX_FILES_FOR_SHORT_MATCH
    return bool(mismatch_count <= _MAX_MISMATCH_FRACTION * expected_count)


def _match_rows(original: np.ndarray, copy: np.ndarray) -> BoolArray:
    """Return where `copy` equals the longer `original`, aligned at their starts and at their ends: (2, copy rows)."""
    return np.array([original[: len(copy)] == copy, original[-len(copy) :] == copy])


def _count_mismatches(match_masks: BoolArray) -> int:
    """Return the fewest mismatches if the rows before some gap are aligned at the start, and the rest at the end."""
    start_counts, end_counts = np.pad(np.cumsum(~match_masks, axis=1), ((0, 0), (1, 0)))
    return int(np.min(start_counts + end_counts[-1] - end_counts))


def _build_exclusion(
    context: ScreeningContext, excluded_files: list[int], file_indices: list[IndexArray]
) -> dict[str, object]:
    """Return the option changes that remove the files with the indices `excluded_files`."""
    file_names = [origin.file_name for origin in context.table.origins]
    is_ambiguous = len({name.casefold() for name in file_names}) < len(file_names)
    if is_ambiguous or any(re.search(r'["\\]', file_names[index]) for index in excluded_files):
        rows = context.selection.rows[np.concatenate([file_indices[index] for index in excluded_files])]
        return {"exclude": (rows + 1).tolist()}
    if len(excluded_files) > _MAX_FILES_IN_FILTER:
        kept_files = [
            index for index, indices in enumerate(file_indices) if indices.size and index not in excluded_files
        ]
        return {"keep": {FILE_COLUMN: [file_names[index] for index in kept_files]}}
    conditions = [f"({context.spec.where})"] if context.spec.where else []
    conditions += [f'{FILE_COLUMN} != "{file_names[index]}"' for index in excluded_files]
    return {"where": " and ".join(conditions)}
