"""Registering the custom models of Python files. Only the user who starts cogfit can name such a file.

Exported scripts contain `from cogfit.own.files import load_models`, so this module's path must not change.
"""

import os
import runpy
import sys
from pathlib import Path

from ..errors import InputError
from ..models import MODELS, normalize_model_name
from ..models.custom.batch_adapter import format_user_exception
from ..models.definition import Model

# Lists the model files, separated as on the PATH. It also passes them to the processes that a server starts.
_ENVIRONMENT_VARIABLE = "COGFIT_MODELS"
_loaded_files: set[Path] = set()
MODEL_SOURCE_FILES: dict[str, Path] = {}
"""The file that declared each custom model, by model name."""


def load_models(*paths: str) -> None:
    """Run the Python files in `paths` and in COGFIT_MODELS, once each, and add their models to `MODELS`.

    Raises:
        InputError: If a file is missing, raises an exception, declares no model or reuses a model's name.
    """
    all_paths = [*os.environ.get(_ENVIRONMENT_VARIABLE, "").split(os.pathsep), *paths]
    files = list(dict.fromkeys(Path(path).expanduser().resolve() for path in all_paths if path))
    for file in files:
        if file not in _loaded_files:
            _load_file(file)
            _loaded_files.add(file)
        os.environ[_ENVIRONMENT_VARIABLE] = os.pathsep.join(map(str, files))


def _load_file(file: Path) -> None:
    """Run `file`, and register the new models among its global variables."""
    if not file.is_file() or file.suffix != ".py":
        raise InputError(f"There is no Python file {file}. --models takes a file such as my_models.py.", "models")
    # Like a script, the file may import modules from its directory. Appending keeps installed packages first.
    sys.path.append(str(file.parent))
    try:
        namespace = runpy.run_path(str(file), run_name=f"<{file.stem}>")
    except InputError as error:
        raise InputError(f"{file.name}: {error}", "models") from None
    except (Exception, SystemExit) as error:
        description = format_user_exception(error, str(file))
        raise InputError(f"{file.name} could not be run: {description}.", "models") from error
    models_by_id = {id(value): value for value in namespace.values() if isinstance(value, Model)}
    new_models = [model for model in models_by_id.values() if MODELS.get(model.name) is not model]
    if not new_models:
        raise InputError(f"{file.name} declares no model. Put @cogfit.model({{…}}) above each function.", "models")
    used_names = {"formula", "tree", *map(normalize_model_name, MODELS)}
    for model in new_models:
        if normalize_model_name(model.name) in used_names:
            raise InputError(f"{file.name}: there is already a model called {model.name}. Rename yours.", "models")
        used_names.add(normalize_model_name(model.name))
    MODELS.update({model.name: model for model in new_models})
    MODEL_SOURCE_FILES.update({model.name: file for model in new_models})
