"""Read JSON, JSON Lines and joined JSON results as a table: lists of records, lists of rows, or objects of columns."""

import json
import re
from typing import Any

import pandas as pd

from ...errors import InputError
from ...spec import Spec
from ..table import Table, deduplicate_names, validate_table_size
from ..values import format_cell
from .frames import read_frame
from .workbook import read_grid

_VALUE_START = re.compile(r"[^\s,]")
# A list under any other key, such as a trial's mouse positions, is one cell: expanding it would repeat the trial.
_TRIALS_KEYS = ("trials", "data", "results")


def read_json(text: str, file_name: str, spec: Spec) -> Table:
    """Read the JSON `text` with the reading options of `spec`. Nested objects become columns with dotted names.

    Raises:
        InputError: `text` is not valid JSON, does not contain exactly one table, or is too large.
    """
    documents = _parse_json_values(text, file_name)
    document = documents[0] if len(documents) == 1 else _join_submissions(documents)
    if len(documents) == 1 and _is_list_of(document, dict) and all(map(_find_trials_key, document)):
        document = _join_submissions(document)
    if _is_list_of(document, list):
        return read_grid(document, file_name, spec)
    records = _extract_records(document, file_name) if isinstance(document, dict) else document
    if records != [] and not _is_list_of(records, dict):
        raise InputError(f'{file_name} holds no single table. Save it as a list of records, like [{{"rt": 0.5}}, …].')
    records = [_flatten_record(record) for record in records]
    validate_table_size(file_name, len(records), len({key for record in records for key in record}))
    frame = pd.DataFrame(records, index=range(1, len(records) + 1), dtype=object)
    return read_frame(frame, file_name, "record", spec.decimal)


def _parse_json_values(text: str, file_name: str) -> list[Any]:
    """Parse the consecutive JSON values in `text`: one, one on each line, or several that JATOS has joined."""
    decoder = json.JSONDecoder()
    values = []
    offset = 0
    try:
        while value_start := _VALUE_START.search(text, offset):
            value, offset = decoder.raw_decode(text, value_start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file_name} is not valid JSON ({error}). Export it again, or save it as CSV.") from None
    return values


def _join_submissions(values: list[Any]) -> list[Any]:
    """Concatenate `values`, each a record, a list of trials or an object that wraps one.

    If there are several lists, the field `submission` numbers them, since it may be all that identifies a participant.
    """
    records: list[Any] = []
    submissions = []
    for value in values:
        trials_key = _find_trials_key(value)
        if trials_key:
            shared_fields = {key: item for key, item in value.items() if key != trials_key}
            value = [shared_fields | trial for trial in value[trials_key]]
        if _is_list_of(value, dict):
            submissions.append(value)
            records += value
        elif value != []:
            records.append(value)
    if len(submissions) > 1 and any(len(trials) > 1 for trials in submissions):
        field_names = {key for trials in submissions for trial in trials for key in trial}
        number_key = deduplicate_names([*field_names, "submission"])[-1]
        for submission_number, trials in enumerate(submissions, 1):
            for trial in trials:
                trial[number_key] = submission_number
    return records


def _find_trials_key(value: object) -> str | None:
    """Return the key under which the object `value` wraps a list of trials, or None."""
    if not isinstance(value, dict):
        return None
    return next((key for key in _TRIALS_KEYS if _is_list_of(value.get(key), dict)), None)


def _is_list_of(value: object, item_type: type) -> bool:
    """Return whether `value` is a non-empty list whose items are all of `item_type`."""
    return isinstance(value, list) and bool(value) and all(isinstance(item, item_type) for item in value)


def _extract_records(document: dict[str, Any], file_name: str) -> Any:
    """Return the records that `document` wraps or stores by column, or None if it contains several tables."""
    lists = {key: item for key, item in document.items() if isinstance(item, list)}
    record_lists = [item for item in lists.values() if _is_list_of(item, dict)]
    if record_lists:
        return record_lists[0] if len(record_lists) == 1 else None
    if _is_list_of(list(document.values()), dict):
        if all(key.isdigit() for column in document.values() for key in column):  # pandas' orient="columns"
            return pd.DataFrame(document, dtype=object).to_dict("records")
        return list(document.values())
    if not lists:
        nested_objects = [item for item in document.values() if isinstance(item, dict)]
        return _extract_records(nested_objects[0], file_name) if len(nested_objects) == 1 else [document]
    try:
        if "columns" in lists and _is_list_of(lists.get("data"), list):  # pandas' orient="split"
            names, rows = deduplicate_names([format_cell(key) for key in lists["columns"]]), lists["data"]
        else:
            names, rows = list(lists), list(zip(*lists.values(), strict=True))
        return [dict(zip(names, row, strict=True)) for row in rows]
    except ValueError:
        raise InputError(f"The columns in {file_name} differ in length. Write null for each missing value.") from None


def _flatten_record(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten the nested objects of `record` into dotted keys, each starting with `prefix`."""
    flattened: dict[str, Any] = {}
    for key, item in record.items():
        if isinstance(item, dict):
            flattened |= _flatten_record(item, f"{prefix}{key}.")
        else:
            flattened[prefix + key] = item
    return flattened
