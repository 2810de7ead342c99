"""`cogfit.suggest_models`."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from ..data.io.reading import DataSource, read_table
from ..errors import InputError, apply_remedy
from ..execution.serialization import limit_blas_threads
from ..options.declaration import Stage
from ..pipeline.stages import Pipeline
from ..pipeline.suggestions import suggest_analyses
from ..spec import OPTIONS, Spec, select_options
from ..suggestions.suggestion import Suggestion


def suggest_models(data: DataSource, **options: Any) -> list[Suggestion]:
    """Suggest analyses of `data`, best first. The page runs the first one on an upload.

    >>> suggestion = suggest_models("study.csv")[0]
    >>> fit("study.csv", suggestion.model, **suggestion.options)

    Args:
        data: A data frame, a file, or many files as a list, a directory or a glob.
        **options: The options of `fit` that read or transform the table, such as `sheet`, `missing` and `wide`.
            Each suggestion's options include them.

    Returns:
        At least one suggestion.

    Raises:
        InputError: The data cannot be read, or an option neither reads nor transforms the table.
    """
    spec = Spec.from_options("", options)
    table_options = select_options(lambda option: option.stage <= Stage.TRANSFORM)
    for name in spec.changed_options:
        if OPTIONS[name].stage > Stage.TRANSFORM:
            raise InputError(f"suggest_models does not take {name}. Its options are: {', '.join(table_options)}.", name)
    given_options = {name: options[name] for name in spec.changed_options}
    with limit_blas_threads():
        suggestions = suggest_analyses(Pipeline(partial(read_table, data)).transform(spec))
    return [replace(item, options=deepcopy(apply_remedy(given_options, item.options))) for item in suggestions]
