"""The interface through which the reducer reads data, and the format of the keys that name files."""

import hashlib
from collections.abc import Sequence
from typing import Protocol

from cogfit.data.table import Table
from cogfit.errors import InputError

from .settings import Settings

_KEY_PART_LENGTH = 32  # hexadecimal digits


class DataSource(Protocol):
    """Evaluates the first pipeline steps for some settings. Each method raises an `InputError` where they fail."""

    def read_source_table(self, settings: Settings) -> Table:
        """Return the table as it is read from the files."""

    def read_table(self, settings: Settings) -> Table:
        """Return the table after reshaping, edits and derived columns."""

    def validate_problem(self, settings: Settings) -> None:
        """Check that the settings define a problem that can be fitted."""

    def list_participant_conditions(self, settings: Settings) -> list[str]:
        """Return the condition that selects each separate fit of a participant who has rows after the filters."""

    def list_unit_columns(self, settings: Settings) -> tuple[str, ...]:
        """Return the columns that those conditions name."""

    def is_fit_degenerate(self, settings: Settings) -> bool:
        """Return whether an estimate has no standard error. False if the problem is too large for a quick fit."""

    def convert_start(self, settings: Settings, start: dict[str, str]) -> dict[str, str]:
        """Convert a point from the coordinates of the landscape's axes to values of the parameters."""


def try_read_source_table(source: DataSource, settings: Settings) -> Table | None:
    """Return the table as it is read from the files, or None if they are lost or unreadable."""
    try:
        return source.read_source_table(settings)
    except InputError:
        return None


def try_read_table(source: DataSource, settings: Settings) -> Table | None:
    """Return the transformed table, or if a transform fails the source table, or None."""
    try:
        return source.read_table(settings)
    except InputError:
        return try_read_source_table(source, settings)


def compute_upload_key(name: bytes, content: bytes) -> str:
    """Return the key of an upload: 64 hexadecimal digits, of which the second half depends on `content` alone.

    The settings therefore identify their data even after the server has lost the file.
    """
    content_hash = hashlib.sha256(content)
    file_hash = hashlib.sha256(name + b"\0" + content_hash.digest())
    return file_hash.hexdigest()[:_KEY_PART_LENGTH] + content_hash.hexdigest()[:_KEY_PART_LENGTH]


def have_same_content(keys: Sequence[str], other_keys: Sequence[str]) -> bool:
    """Return whether two lists of keys name the same bytes in the same order, under any file names."""
    return [key[-_KEY_PART_LENGTH:] for key in keys] == [key[-_KEY_PART_LENGTH:] for key in other_keys]
