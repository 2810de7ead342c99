"""Decoding and validation of `.cogfit` files, whose contents are untrusted."""

import base64
import hashlib
import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ..comparison.candidates import MAX_MODELS
from ..data.table import SourceFiles
from ..errors import InputError
from ..limits import get_limit
from ..models import MODELS
from ..spec import OPTIONS
from .analysis import FILE_OPTIONS, FUNCTION_ARGUMENT_TYPES, SINGLE_MODEL_FUNCTIONS, Analysis
from .document import (
    FORMAT_VERSION,
    MAX_EMBEDDED_FILES,
    MAX_PINS,
    NEWER_VERSION_MESSAGE,
    Document,
    EmbeddedFile,
    PageState,
    build_missing_model_error,
    build_unknown_key_error,
    classify_model,
    compute_spec_digest,
    get_max_data_bytes,
    get_max_document_bytes,
)

MAX_JSON_VALUES = 1_000_000
_MAX_FILE_NAME_LENGTH = 200
_MAX_REASON_LENGTH = 200
_MAX_ARGUMENT_DEPTH = 2
_MAX_ARGUMENT_MAGNITUDE = 1e300
_TREE_FILE_PATH = re.compile(r"(?i).+\.eqn\s*")


def decode_document(content: bytes, file_name: str) -> Document:
    """Decode the `content` of a `.cogfit` file, validating all of it first so that an invalid file changes nothing.

    Raises:
        InputError: The content is too large, is corrupt, is not a cogfit document, or needs a newer cogfit. The
            message names `file_name`.
    """
    max_bytes = get_max_document_bytes()
    if len(content) > max_bytes:
        raise InputError(f"{file_name} is larger than the limit of {max_bytes / 1e6:,.0f} MB for a .cogfit file.")
    return _DocumentDecoder(file_name).decode_root(content)


def _is_valid_argument(value: Any, name: str, depth: int = 0) -> bool:
    """Check the nesting and item types of the argument `name`, which is not a spec option and so has no parser."""
    if isinstance(value, dict):
        if name == "covariates" or depth >= _MAX_ARGUMENT_DEPTH:
            return False
        return all(_is_valid_argument(item, name, depth + 1) for item in value.values())
    if isinstance(value, list):
        item_types: tuple[type, ...]
        if name == "covariates":
            item_types = (str,)
        elif depth == 0:
            item_types = (dict,)
        else:
            item_types = (str, int, float)
        return all(isinstance(item, item_types) and _is_valid_argument(item, name, depth + 1) for item in value)
    return isinstance(value, str) or (isinstance(value, int | float) and abs(value) < _MAX_ARGUMENT_MAGNITUDE)


@dataclass
class _DocumentDecoder:
    """The state of decoding one file: its data files, and how many more bytes they may decompress to."""

    file_name: str
    files: list[EmbeddedFile] = field(default_factory=list)
    remaining_bytes: int = field(default_factory=get_max_data_bytes)

    def decode_root(self, content: bytes) -> Document:
        """Decode the whole document."""
        root = self._parse_json(content)
        version = self._get_field(root, "version", int)
        if version > FORMAT_VERSION:
            raise InputError(f"{self.file_name} is in format {version}, so it {NEWER_VERSION_MESSAGE}")
        file_entries, pin_entries = self._get_field(root, "files", list), self._get_field(root, "pins", list, [])
        if version < 1 or len(file_entries) > MAX_EMBEDDED_FILES or len(pin_entries) > MAX_PINS:
            self._raise_corrupt("it has an invalid version, or too many data files or pins")
        self.files = [self._decode_file(entry) for entry in file_entries]

        spec_entry, page_entry = root.get("spec"), root.get("page")
        if spec_entry is None and page_entry is None:
            self._raise_corrupt("it holds no analysis")
        analysis = None if spec_entry is None else self._decode_analysis(spec_entry)
        page = None
        if page_entry is not None:
            page = self._decode_state(page_entry)
            # If the spec was edited after saving, the saved page describes a different analysis.
            if analysis is not None and page_entry.get("spec_sha256") != compute_spec_digest(spec_entry):
                page = None
        return Document(analysis, page, tuple(map(self._decode_state, pin_entries)))

    def _raise_corrupt(self, reason: str) -> NoReturn:
        """Raise the `InputError` for a corrupt file, with `reason`."""
        raise InputError(f"{self.file_name} is damaged: {reason}. Ask for a new copy, or save it again.")

    def _get_field(self, entry: Any, key: str, expected_type: type, default: Any = None) -> Any:
        """Return `entry[key]` or `default`, requiring that `entry` is a dictionary and the value has that type."""
        value = entry.get(key, default) if isinstance(entry, dict) else None
        if type(value) is not expected_type:
            self._raise_corrupt(f'"{key}" is missing or has the wrong form')
        return value

    def _parse_json(self, content: bytes) -> dict[str, Any]:
        """Parse `content` as strict JSON of bounded size, and check its format marker."""
        format_error = InputError(
            f"{self.file_name} is not a saved cogfit analysis. To fit a table, open it as data instead."
        )
        # Removing NUL bytes lets the search work for UTF-16 too.
        if b'"cogfit"' not in content.replace(b"\0", b""):
            raise format_error
        # The count of separators is an upper bound on the count of values, and needs no parsing.
        if len(content) > MAX_JSON_VALUES and sum(map(content.count, b",[{")) > MAX_JSON_VALUES:
            self._raise_corrupt(f"it holds more than {MAX_JSON_VALUES:,} values")
        try:
            root = json.loads(content, parse_constant=lambda word: self._raise_corrupt(f"{word} is not a JSON number"))
        except InputError:
            raise
        except json.JSONDecodeError as error:
            self._raise_corrupt(f"it is truncated or is not valid JSON (line {error.lineno})")
        except (ValueError, RecursionError):
            self._raise_corrupt("it is not valid JSON")
        if not isinstance(root, dict) or root.get("format") != "cogfit":
            raise format_error
        return root

    def _decode_file(self, entry: Any) -> EmbeddedFile:
        """Decode one entry of "files", enforcing the total size limit and verifying the checksum."""
        name = self._get_field(entry, "name", str)[:_MAX_FILE_NAME_LENGTH]
        try:
            if "text" in entry:
                content = self._get_field(entry, "text", str).encode()
            else:
                compressed = base64.b64decode(self._get_field(entry, "zlib", str))
                content = zlib.decompressobj().decompress(compressed, self.remaining_bytes + 1)
        except InputError:
            raise
        except (ValueError, zlib.error):
            self._raise_corrupt("its data cannot be decompressed")
        self.remaining_bytes -= len(content)
        if self.remaining_bytes < 0:
            raise InputError(
                f"The data in {self.file_name} are larger than the limit of {get_limit('upload_mb'):,} MB."
            )
        if hashlib.sha256(content).hexdigest() != self._get_field(entry, "sha256", str):
            self._raise_corrupt("its data have changed since they were saved")
        return EmbeddedFile(name, content)

    def _get_file(self, index: Any) -> EmbeddedFile:
        """Return the data file at `index`, requiring that the index is valid."""
        if type(index) is not int or not 0 <= index < len(self.files):
            self._raise_corrupt("it refers to data that it does not hold")
        return self.files[index]

    def _decode_data_reference(self, entry: Mapping[str, Any], key: str) -> SourceFiles:
        """Resolve the file indices in `entry[key]`."""
        reference = self._get_field(entry, key, dict)
        indices = self._get_field(reference, "files", list)
        files = [self._get_file(index) for index in indices]
        if not files or len(set(indices)) < len(indices):
            self._raise_corrupt("its list of data files is empty or has duplicates")
        is_directory = self._get_field(reference, "folder", bool, False)
        return SourceFiles(tuple((file.name, file.content) for file in files), is_directory)

    def _decode_model(self, entry: Any) -> tuple[str, dict[str, Any]]:
        """Decode one entry of "models", as its label and `{"model": text, **model_options}`."""
        label, options = self._get_field(entry, "label", str, ""), self._get_field(entry, "options", dict, {})
        kind = next((key for key in ("tree", "formula") if key in entry), "library")
        text = self._get_field(entry, kind, str)
        if kind == "library" and text not in MODELS:
            raise build_missing_model_error(self.file_name, text)
        # The public functions would open an `.eqn` path on this machine, even one followed by restrictions.
        is_path = (kind == "formula" and ".eqn" in text.lower()) or _TREE_FILE_PATH.fullmatch(text)
        if classify_model(text) != kind or is_path:
            self._raise_corrupt("its model is not of the declared kind, or is the path of a file")
        for name in options:
            if name not in OPTIONS or name in FILE_OPTIONS:
                raise build_unknown_key_error(self.file_name, name)
        return label, {"model": text, **options}

    def _validate_arguments(self, function: str, options: dict[str, Any]) -> None:
        """Check that `function` and the keys of `options` exist, and the types of the non-spec arguments."""
        if function not in FUNCTION_ARGUMENT_TYPES:
            raise build_unknown_key_error(self.file_name, function)
        argument_types = FUNCTION_ARGUMENT_TYPES[function]
        for name in options:
            if name not in OPTIONS and name not in argument_types:
                raise build_unknown_key_error(self.file_name, name)
        for name, allowed_types in argument_types.items():
            if name not in options:
                continue
            if type(options[name]) not in allowed_types or not _is_valid_argument(options[name], name):
                self._raise_corrupt(f'"{name}" has the wrong form')

    def _decode_analysis(self, entry: Any) -> Analysis:
        """Decode the "spec" entry."""
        function, options = self._get_field(entry, "function", str), self._get_field(entry, "options", dict, {})
        self._validate_arguments(function, options)
        options = {
            name: self._decode_data_reference(options, name) if name in FILE_OPTIONS else value
            for name, value in options.items()
        }
        model_entries = self._get_field(entry, "models", list)
        takes_single_model = function in SINGLE_MODEL_FUNCTIONS
        if not 0 < len(model_entries) <= (1 if takes_single_model else MAX_MODELS):
            self._raise_corrupt("it has no model, or too many")
        models = dict(map(self._decode_model, model_entries))
        model = next(iter(models.values()))["model"] if takes_single_model else models
        analysis = Analysis(self._decode_data_reference(entry, "data"), model, options, function)
        try:
            _ = analysis.specs  # Building the specs validates every option's value.
        except (InputError, OverflowError, RecursionError) as error:
            self._raise_corrupt(str(error)[:_MAX_REASON_LENGTH].rstrip("."))
        return analysis

    def _decode_file_reference(self, reference: Any) -> EmbeddedFile:
        """Resolve a state's reference to a data file."""
        file = self._get_file(self._get_field(reference, "file", int))
        return EmbeddedFile(file.name, file.content, self._get_field(reference, "sample", str, ""))

    def _decode_state(self, entry: Any) -> PageState:
        """Decode the "page" entry or a pin. The page validates the settings themselves."""
        references = self._get_field(entry, "files", dict, {})
        settings, view = self._get_field(entry, "settings", dict), self._get_field(entry, "view", dict, {})
        files = {
            setting: list(map(self._decode_file_reference, self._get_field(references, setting, list)))
            for setting in references
        }
        return PageState(settings, view, files, self._get_field(entry, "name", str, ""))
