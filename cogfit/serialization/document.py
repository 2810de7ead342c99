"""The contents and limits of a `.cogfit` file. Every release must read version 1, which docs/sharing.md specifies."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError
from ..limits import get_limit
from ..models import MODELS
from ..models.tree_equations import is_tree_equations
from .analysis import Analysis

FORMAT_VERSION = 1
MAX_PINS = 200
MAX_EMBEDDED_FILES = 20_000
NEWER_VERSION_MESSAGE = "was made by a newer cogfit. Update cogfit to open it."
_MAX_QUOTED_LENGTH = 40
# Base64 adds a third to the size of the data, and the rest is a margin for the JSON around it.
_DOCUMENT_BYTES_PER_DATA_MB = 1.4e6


@dataclass(frozen=True)
class EmbeddedFile:
    """A data file that a document embeds."""

    name: str
    content: bytes = field(repr=False)
    sample: str = ""
    """The key of the dashboard sample that the file came from, or "" for an upload."""


@dataclass(frozen=True)
class PageState:
    """A saved state of the page.

    Attributes:
        settings: The page's settings.
        view: The display state, such as the tab and the camera.
        files: The files that the settings refer to, by setting name.
        name: The name of a pinned state.
    """

    settings: dict[str, Any]
    view: dict[str, Any]
    files: dict[str, list[EmbeddedFile]]
    name: str = ""


@dataclass(frozen=True)
class Document:
    """The contents of a `.cogfit` file.

    Attributes:
        analysis: The call to repeat. None if the page was saved with settings that gave no fit.
        page: The page's state. None if the file came from Python or the command line, or its spec was edited.
        pins: The pinned states of the page.
    """

    analysis: Analysis | None
    page: PageState | None = None
    pins: tuple[PageState, ...] = ()


def get_max_data_bytes() -> int:
    """Return the limit on the total uncompressed size of a document's data files."""
    return int(1e6 * get_limit("upload_mb"))


def get_max_document_bytes() -> int:
    """Return the limit on the size of an encoded document."""
    return int(_DOCUMENT_BYTES_PER_DATA_MB * get_limit("upload_mb"))


def classify_model(model: str) -> str:
    """Return the key under which a document stores the text `model`: "library", "tree" or "formula"."""
    if model in MODELS:
        return "library"
    return "tree" if is_tree_equations(model) else "formula"


def compute_spec_digest(spec_entry: Any) -> str:
    """Compute the SHA-256 digest of a document's "spec" entry, with which the reader detects edits."""
    return hashlib.sha256(json.dumps(spec_entry, sort_keys=True).encode()).hexdigest()


def build_unknown_key_error(file_name: str, key: str) -> InputError:
    """Build the error for a function, option or setting `key` that this version does not recognize."""
    return InputError(
        f'{file_name} asks for "{key[:_MAX_QUOTED_LENGTH]}", which is unknown here, so it is damaged or '
        f"{NEWER_VERSION_MESSAGE}"
    )


def build_missing_model_error(file_name: str, model: str) -> InputError:
    """Build the error for a library `model` that is not registered."""
    return InputError(
        f'{file_name} uses the model "{model[:_MAX_QUOTED_LENGTH]}", which is not in this library. If it is a custom '
        "model, start cogfit with `--models` and its Python file. Otherwise update cogfit."
    )
