"""Encoding of a `Document` as the bytes of a `.cogfit` file."""

import base64
import hashlib
import json
import zlib
from typing import Any

from ..data.table import SourceFiles
from ..errors import InputError
from ..limits import get_limit
from .analysis import Analysis
from .document import (
    FORMAT_VERSION,
    MAX_EMBEDDED_FILES,
    MAX_PINS,
    Document,
    EmbeddedFile,
    PageState,
    classify_model,
    compute_spec_digest,
    get_max_data_bytes,
)

# Data up to this total size are stored as readable text. Larger data are compressed, which also keeps their
# punctuation out of the decoder's count of JSON values.
MAX_UNCOMPRESSED_BYTES = 200_000

_FileIndices = dict[tuple[str, bytes], int]
"""The index in the document's "files" list of each distinct (name, content) pair."""


def encode_document(document: Document) -> bytes:
    """Encode `document` as UTF-8 JSON. A data file that several states use is stored once.

    Raises:
        InputError: A model is Python code, or the data size, file count or pin count exceeds its limit.
    """
    file_indices: _FileIndices = {}
    root: dict[str, Any] = {"format": "cogfit", "version": FORMAT_VERSION, "spec": None, "page": None}
    if document.analysis is not None:
        root["spec"] = _encode_analysis(document.analysis, file_indices)
    if document.page is not None:
        root["page"] = _encode_state(document.page, file_indices) | {"spec_sha256": compute_spec_digest(root["spec"])}
    root["pins"] = [_encode_state(pin, file_indices) for pin in document.pins]

    data_bytes = sum(len(content) for _, content in file_indices)
    if data_bytes > get_max_data_bytes() or len(file_indices) > MAX_EMBEDDED_FILES or len(document.pins) > MAX_PINS:
        raise InputError(
            f"A .cogfit file holds at most {get_limit('upload_mb'):,} MB of data, {MAX_EMBEDDED_FILES:,} "
            "data files and "
            f"{MAX_PINS} pins. Remove some pins, or save a copy of the data with only what you need."
        )
    prefer_text = data_bytes <= MAX_UNCOMPRESSED_BYTES
    root["files"] = [_encode_file(name, content, prefer_text) for name, content in file_indices]
    # A file name can contain a lone surrogate, which UTF-8 JSON can represent only as an escape.
    return json.dumps(root, indent=1, ensure_ascii=False, allow_nan=False).encode(errors="backslashreplace") + b"\n"


def _register_file(name: str, content: bytes, file_indices: _FileIndices) -> int:
    """Return the index of a file, adding it to `file_indices` if it is new."""
    return file_indices.setdefault((name, content), len(file_indices))


def _encode_analysis(analysis: Analysis, file_indices: _FileIndices) -> dict[str, Any]:
    """Encode the "spec" entry, registering its data files in `file_indices`."""
    analysis.reject_python_models("a .cogfit file")
    return {
        "function": analysis.function,
        "models": [_encode_model(label, entry) for label, entry in analysis.model_entries.items()],
        "data": _encode_data_reference(analysis.data, file_indices),
        "options": {
            name: _encode_data_reference(value, file_indices) if isinstance(value, SourceFiles) else value
            for name, value in analysis.options.items()
        },
    }


def _encode_model(label: str, entry: dict[str, Any]) -> dict[str, Any]:
    """Encode one model under its kind, so that a reader that lacks a library model does not parse it as a formula."""
    model_entry = {classify_model(entry["model"]): entry["model"]}
    if label:
        model_entry["label"] = label
        model_entry["options"] = {name: value for name, value in entry.items() if name != "model"}
    return model_entry


def _encode_data_reference(data: SourceFiles, file_indices: _FileIndices) -> dict[str, Any]:
    """Encode `data` as indices into the "files" list."""
    reference: dict[str, Any] = {
        "files": [_register_file(name, content, file_indices) for name, content in data.contents]
    }
    if data.is_directory:
        reference["folder"] = True
    return reference


def _encode_state(state: PageState, file_indices: _FileIndices) -> dict[str, Any]:
    """Encode the page's state or a pin, registering its data files in `file_indices`."""
    references = {
        setting: [_encode_file_reference(file, file_indices) for file in files]
        for setting, files in state.files.items()
    }
    state_entry: dict[str, Any] = {"name": state.name} if state.name else {}
    return state_entry | {"files": references, "settings": state.settings, "view": state.view}


def _encode_file_reference(file: EmbeddedFile, file_indices: _FileIndices) -> dict[str, Any]:
    """Encode `file` as its index in the "files" list, with its sample key if it has one."""
    reference: dict[str, Any] = {"file": _register_file(file.name, file.content, file_indices)}
    if file.sample:
        reference["sample"] = file.sample
    return reference


def _encode_file(name: str, content: bytes, prefer_text: bool) -> dict[str, str]:
    """Encode a data file with its checksum: as text if `prefer_text` and it is UTF-8, otherwise compressed."""
    file_entry = {"name": name, "sha256": hashlib.sha256(content).hexdigest()}
    if prefer_text:
        text = content.decode(errors="ignore")
        if text.encode() == content and "\0" not in text:
            return file_entry | {"text": text}
    return file_entry | {"zlib": base64.b64encode(zlib.compress(content, level=1)).decode()}
