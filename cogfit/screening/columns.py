"""The numeric columns that a fit reads, and the remedies that filter rows by them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data.column_expressions import quote_column_name
from ..data.selection import INPUT_ROLE_PREFIX
from ..data.table import Table
from ..detection.vocabulary import TIME_WORDS, match_keywords
from ..errors import Remedy
from ..expressions.tree import COMPARISONS, Call, Name, Node
from ..models.library.response_times import FAMILY_NAME
from ..numerics.arrays import BoolArray, FloatArray
from .context import ScreeningContext


class NumericColumn(NamedTuple):
    """A column or expression, with its values in the selected rows."""

    name: str
    expression: str
    """The name as it is written in a filter."""
    values: FloatArray


def list_role_columns(context: ScreeningContext, role: str) -> list[NumericColumn]:
    """Return the file's columns from whose numbers `role` is computed, such as rt for log(rt)."""
    source, table = context.sources[role], context.table
    if source.is_label:
        return []
    if isinstance(source.node, Name) and source.node.name not in table.formulas:
        return [NumericColumn(source.node.name, quote_column_name(source.node.name), context.selection.values[role])]
    return [
        NumericColumn(name, quote_column_name(name), table.get_column(name).numbers[context.selection.rows])
        for name in dict.fromkeys(_trace_operands(table, source.node))
    ]


def get_role_column(context: ScreeningContext, role: str) -> NumericColumn:
    """Return the values of `role` as the model receives them, with an expression that is safe as an operand."""
    source = context.sources[role]
    expression = quote_column_name(source.node.name) if isinstance(source.node, Name) else f"({source.text})"
    return NumericColumn(source.text, expression, context.selection.values[role])


def is_response_time_model(context: ScreeningContext) -> bool:
    """Return whether the model is a distribution of response times."""
    model = context.model
    return model.documentation.family == FAMILY_NAME or any(item.is_response_shift for item in model.parameters)


def is_declared_time(context: ScreeningContext, name: str) -> bool:
    """Return whether the model, or else the column `name`, identifies the response as a time."""
    return is_response_time_model(context) or bool(match_keywords(name, TIME_WORDS))


def is_separated_by_input(context: ScreeningContext, row_mask: BoolArray, allows_ties: bool = False) -> bool:
    """Return whether the rows `row_mask` lie at one end of an input, as do a curve's floor and ceiling.

    With `allows_ties`, other rows may share the input's value at the boundary.
    """
    is_below = np.less_equal if allows_ties else np.less
    for role, values in context.selection.values.items():
        if role.startswith(INPUT_ROLE_PREFIX) and np.ptp(values) > 0:
            selected, others = values[row_mask], values[~row_mask]
            if is_below(selected.max(), others.min()) or is_below(others.max(), selected.min()):
                return True
    return False


def build_filter_remedy(context: ScreeningContext, label: str, condition: str) -> Remedy:
    """Return the remedy `label`, which adds `condition` to the current `where` filter."""
    where = context.spec.where
    return label, {"where": f"({where}) and {condition}" if where else condition}


def format_exclusion_label(row_count: int) -> str:
    """Return the label of a remedy that excludes `row_count` rows."""
    return "Leave out that row" if row_count == 1 else f"Leave out those {row_count:,} rows"


def _trace_operands(table: Table, node: Node) -> Iterator[str]:
    """Yield the columns in the arithmetic of `node`, through derived columns. A comparison hides its operands."""
    if isinstance(node, Name) and node.name in table.formulas:
        yield from _trace_operands(table, table.formulas[node.name])
    elif isinstance(node, Name):
        yield node.name
    elif isinstance(node, Call) and node.operation not in (*COMPARISONS, "ifelse"):
        for argument in node.arguments:
            yield from _trace_operands(table, argument)
