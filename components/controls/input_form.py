"""The pickers that say which column feeds each input of the model."""

from dash.development.base_component import Component

from cogfit.data.column_expressions import quote_column_name
from cogfit.data.table import Table
from cogfit.errors import InputError
from cogfit.models import MODELS
from cogfit.models.binding import parse_column_list
from cogfit.models.definition import Input, Model
from cogfit.observation_models.registry import build_declared_observation_model
from cogfit.suggestions.model_roles import list_indicator_expressions

from ..state.codecs import TREE
from ..state.settings import Settings, get_formula_response
from .row_choices import MAX_OFFERED_COLUMNS
from .widgets import build_error_slots, build_expression_picker, build_field, build_multi_select

_MAX_LABEL_LENGTH = 40
_FORMULA_RESPONSE, _FORMULA_PREDICTOR = Input("y", "Response"), Input("x", "x", compute_default=lambda: 0.0)
# By the input's name or kind, for an input that has no explanation of its own.
_EXPLANATIONS = {
    "y": "What was measured: counts, proportions, scores or times.",
    "x": "The predictor: x in the equation.",
    "flag": "1 where this is so and 0 where not. A column of two labels is offered both ways round.",
}
# Every tree has the same inputs, so the pickers of the user's tree stay while its equations are invalid.
_REPRESENTATIVE_TREE = MODELS["pair-clustering"]


def get_numeric_choices(table: Table | None) -> dict[str, str]:
    """Return a picker's choices for the numeric columns of `table` that are not empty."""
    if table is None:
        return {}
    columns = {name: table.get_column(name) for name in table.column_names[:MAX_OFFERED_COLUMNS]}
    return {name: name for name, column in columns.items() if column.kind == "number" and not column.missing_mask.all()}


def build_input_fields(settings: Settings, table: Table | None) -> list[Component]:
    """Build the pickers of the response, each input and the number of trials."""
    model = _get_form_model(settings)
    response, inputs = (model.response, model.inputs) if model else (_FORMULA_RESPONSE, (_FORMULA_PREDICTOR,))
    observation_model = build_declared_observation_model(model) if model else None
    fields = []
    if not get_formula_response(settings):
        picker = build_expression_picker(
            settings, "y", get_response_choices(settings, table), "Response", "correct / 100"
        )
        fields.append(build_field(response.label, response.description or _EXPLANATIONS["y"], *picker))
    fields += build_error_slots("y")
    for item in inputs:
        explanation = item.description or _EXPLANATIONS.get(item.name) or _EXPLANATIONS.get(item.kind)
        label = item.label.removeprefix("Serial ").capitalize() if model else item.label
        picker = _build_input_picker(settings, table, item, is_formula=model is None)
        fields.append(build_field(label, explanation or f"{item.name} in the model.", *picker))
    fields += build_error_slots("x", "columns")
    columns = _get_current_choices(settings) if table is None else get_numeric_choices(table)
    if observation_model is None:
        fields += build_trials_field(settings, columns)
    if settings.weights:  # otherwise the picker is in a folded section
        fields += build_frequency_field(settings, model, columns)
    return [*fields, *build_error_slots("n", "weights")]


def build_frequency_field(settings: Settings, model: Model | None, columns: dict[str, str]) -> list[Component]:
    """Build the picker of `weights` among `columns`, unless `model` reads its rows in sequence."""
    if model is not None and model.depends_on == "history":
        return []
    picker = build_expression_picker(settings, "weights", {"": "None", **columns}, "Frequencies", "count")
    return [build_field("Frequency", "How many observations each row stands for. None if each row is one.", *picker)]


def get_response_choices(settings: Settings, table: Table | None) -> dict[str, str]:
    """Return the columns and conditions that can be the response of the model in `settings`, with their titles."""
    model = _get_form_model(settings)
    choices = _get_input_choices(settings, table, model.response if model else _FORMULA_RESPONSE)
    observation_model = build_declared_observation_model(model) if model else None
    if observation_model and observation_model.has_categories:
        return {"1": "One trial a row"} | choices
    return choices


def _get_form_model(settings: Settings) -> Model | None:
    """Return the model whose inputs the form shows, or None for a formula."""
    return _REPRESENTATIVE_TREE if settings.model == TREE else MODELS.get(settings.model)


def build_trials_field(settings: Settings, columns: dict[str, str]) -> list[Component]:
    """Build the picker of the number of trials among `columns`."""
    explanation = "How many trials each count or proportion is out of. None for single trials or measurements."
    picker = build_expression_picker(settings, "n", {"": "None", **columns}, "Trials", "200")
    return [build_field("Trials", explanation, *picker)]


def _build_input_picker(settings: Settings, table: Table | None, item: Input, is_formula: bool) -> list[Component]:
    """Build the picker of the column, or the columns, of the input `item`."""
    choices = _get_input_choices(settings, table, item)
    if item.is_multi_column:
        selected = _list_selected_columns(table, settings.columns.get(item.name, ""))
        choices = {quote_column_name(name): name for name in choices} | {text: text.strip("`") for text in selected}
        return [build_multi_select("columns", selected, choices, item.label, "Choose", item.name)]
    if item.compute_default:
        choices = {"": "None" if is_formula or item.is_target else "Automatic"} | choices
    if item.name == "x":
        return build_expression_picker(settings, "x", choices, "Predictor", "position + 1")
    example = 'key == "j"' if item.kind == "flag" else "8"
    return build_expression_picker(settings, "columns", choices, item.label, example, item.name)


def _get_current_choices(settings: Settings) -> dict[str, str]:
    """Return the columns in use, so that they are not shown as typed expressions while the file cannot be read."""
    return {
        text: text
        for text in (settings.y, settings.x, settings.n, settings.weights, *settings.columns.values())
        if text
    }


def _get_input_choices(settings: Settings, table: Table | None, item: Input) -> dict[str, str]:
    """Return the columns that suit the input `item`, and the conditions that code a two-label column as 0 and 1."""
    if table is None:
        return _get_current_choices(settings)
    if item.kind == "label":
        return {name: name for name in table.column_names[:MAX_OFFERED_COLUMNS]}
    choices = get_numeric_choices(table)
    if not item.is_multi_column and (item.kind == "flag" or item.allows_missing or item.name == "y"):
        splits = list_indicator_expressions(table)
        choices |= {text: f"{name} is {label[:_MAX_LABEL_LENGTH]}" for text, (name, label) in splits.items()}
    return choices


def _list_selected_columns(table: Table | None, text: str) -> list[str]:
    """Return the expressions in `text`. If they cannot be resolved, `text` is one item, so that the form keeps it."""
    if not text:
        return []
    if table is None:
        return [text]
    try:
        return [
            quote_column_name(name) if name in table.column_names else name for name in parse_column_list(table, text)
        ]
    except InputError:
        return [text]
