"""Ask about rows that are hidden in a workbook: they may be rejected trials, or a filter that was left on."""

from collections.abc import Iterator

import numpy as np

from ..errors import AmbiguousDataError, Evidence
from .context import ScreeningContext


def check_hidden_rows(context: ScreeningContext) -> Iterator[AmbiguousDataError]:
    """Yield a question if the selection includes both hidden and visible rows of a worksheet."""
    table = context.table
    if not any(origin.hidden_mask is not None for origin in table.origins):
        return
    origin_masks = [
        np.zeros(len(origin.row_numbers), bool) if origin.hidden_mask is None else origin.hidden_mask
        for origin in table.origins
    ]
    hidden_mask = np.repeat(np.concatenate(origin_masks), max(len(table.melted_columns), 1))
    selected_rows = np.arange(len(table))[context.selection.rows]
    hidden_rows = selected_rows[hidden_mask[selected_rows]]
    visible_count = len(selected_rows) - len(hidden_rows)
    if not len(hidden_rows) or not visible_count:
        return
    yield AmbiguousDataError(
        f"{table.format_row_location(hidden_rows[0])} is hidden or filtered out in the workbook "
        f"(hidden rows: {len(hidden_rows):,} of {len(selected_rows):,}). Should the fit leave out the hidden rows?",
        "hidden-rows",
        [("Leave out the hidden rows", {"exclude": (np.flatnonzero(hidden_mask) + 1).tolist()})],
        Evidence("Rows of the worksheet", ("visible", "hidden"), (visible_count, len(hidden_rows)), (1,)),
        accept_label="Use the hidden rows too",
    )
