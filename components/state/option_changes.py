"""Applies options of `fit`, such as those of a remedy, a finding or a suggestion, to the settings."""

import re
from collections.abc import Mapping
from typing import Any

from cogfit.data.column_expressions import quote_column_name
from cogfit.expressions.parser import split_formula
from cogfit.spec import Spec

from .codecs import CODECS_BY_OPTION, FORMULA, MODEL_CODEC
from .participant_focus import (
    close_participant,
    get_participant_condition,
    get_study_filter,
    open_participant,
)
from .settings import Settings, get_formula_response

_NAME_OR_QUOTATION = re.compile(r'`[^`]*`|"[^"]*"|(?<![\w.])[^\W\d][\w.]*')
_OPERATOR = re.compile(r"[-+*/^(<>=`]")


def apply_options(settings: Settings, options: Mapping[str, Any], merges: bool = True) -> Settings:
    """Return `settings` with `options`, converted by their codecs. The open participant stays open.

    Args:
        settings: The current settings.
        options: Raw values of options of `fit`, and optionally a model's text under "model".
        merges: Whether lists extend and dictionaries update the current values, as in `apply_remedy`. Otherwise every
            value replaces the current one.

    Raises:
        InputError: An option's name or value is invalid.
    """
    options = dict(options)
    if "model" in options:
        settings = settings.replace_values(MODEL_CODEC.encode(str(options.pop("model"))))
    condition = get_participant_condition(settings)
    if condition and options.get("where"):
        options["where"] = _remove_focus_filter(str(options["where"]), settings)
    if options.get("y") and get_formula_response(settings):  # the formula's response would override `y`
        settings = settings.replace_values({"formula": split_formula(settings.formula)[1]})
    if options.get("columns") and settings.model == FORMULA:  # the form has no pickers for a formula's other names
        settings = settings.replace_values({"formula": _substitute_names(settings.formula, options.pop("columns"))})

    spec = Spec.from_options("", options)
    settings = close_participant(settings)
    for name in options:
        settings = settings.replace_values(CODECS_BY_OPTION[name].update(vars(settings), spec, name, merges))
    return open_participant(settings, condition)


def encode_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of the settings that `options` move from their defaults. Raises like `apply_options`."""
    settings = apply_options(Settings(), options)
    return settings.get_values(sorted(settings.find_differences(Settings())))


def _substitute_names(formula: str, expressions: Mapping[str, str]) -> str:
    """Return `formula` with each name in `expressions` replaced by its column or expression."""

    def substitute(match: re.Match[str]) -> str:
        """Return the replacement of one name, or the matched text if it has none."""
        text = expressions.get(match[0].strip("`"))
        if text is None:
            return match[0]
        return f"({text})" if _OPERATOR.search(text) else quote_column_name(text)

    return _NAME_OR_QUOTATION.sub(substitute, formula)


def _remove_focus_filter(where: str, settings: Settings) -> str:
    """Return `where`, which may include the open participant's filter, as a filter for all participants."""
    study_filter = get_study_filter(settings)
    if study_filter or where == settings.where:
        return where.replace(settings.where, study_filter)
    for text in (f"({settings.where}) and ", f"{settings.where} and ", f" and ({settings.where})"):
        where = where.replace(text, "")
    return where
