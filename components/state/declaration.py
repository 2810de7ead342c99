"""The record that declares one setting of the page."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from cogfit.options.declaration import Option, Scope, Stage


@dataclass(frozen=True)
class Setting:
    """One field of `Settings`. Its value is text as typed: a string, a list of strings or a dictionary of strings.

    Attributes:
        name: The field's name, which links, saved files and lessons also use.
        default: The value when nothing is set. Its type is the type of every value.
        scope: What the setting describes, which decides the changes that it survives. None marks a transient
            setting, which records the state of the form and is left out of links and saved files.
        option: The option that the setting encodes, or None if only the page reads it.
        entry_separator: For a string that holds several entries, the text between them.
        is_free_text: Whether it is typed into text boxes and adds or removes no control in its own section.
        is_reported: Whether a notice names the setting when a change discards it.
    """

    name: str
    default: Any
    scope: Scope | None
    option: Option | None = None
    entry_separator: str = ""
    is_free_text: bool = False
    is_reported: bool = True

    @classmethod
    def from_option(cls, option: Option, **overrides: Any) -> "Setting":
        """Declare the setting that has the name, scope and shape of `option`, except for `overrides`."""
        default: Any = ""
        if option.is_mapping:
            default = {}
        elif option.is_sequence:
            default = []
        elif isinstance(option.default, str):
            default = option.default
        is_structural = option.is_column_role or option.defines_parameters or option.stage < Stage.PROBLEM
        setting = cls(option.name, default, option.scope, option, is_free_text=option.is_mapping and not is_structural)
        return replace(setting, **overrides)

    @property
    def stage(self) -> Stage | None:
        """The first pipeline step that reads the setting, or None if only the page does."""
        return self.option.stage if self.option else None

    @property
    def is_transient(self) -> bool:
        """Whether the setting is left out of links and saved files."""
        return self.scope is None

    @property
    def is_column_role(self) -> bool:
        """Whether the setting names columns that the model reads."""
        return self.option is not None and self.option.is_column_role

    @property
    def is_positional(self) -> bool:
        """Whether the setting addresses rows by position."""
        return self.option is not None and self.option.is_positional

    @property
    def is_file(self) -> bool:
        """Whether the value is the key of an uploaded file that an option reads."""
        return self.option is not None and self.option.is_file

    @property
    def is_keyed_by_parameter(self) -> bool:
        """Whether the setting's keys or items are the names of parameters."""
        return self.option is not None and self.option.keyed_by == "parameter"

    @property
    def defines_parameters(self) -> bool:
        """Whether the setting changes the list of parameters."""
        return self.option is not None and self.option.defines_parameters

    def split_entries(self, value: Any) -> dict[str, str]:
        """Return the parts of `value` that can be removed one by one, as texts by key.

        An item of a list, or a part of a separated string, is its own key. Any other string is one entry with the
        key "", or no entry if it is the default.
        """
        if isinstance(value, dict):
            return dict(value)
        if isinstance(value, list):
            return {item: item for item in value}
        if self.entry_separator:
            parts = [part.strip() for part in value.split(self.entry_separator.strip(" "))]
            return {part: part for part in parts if part}
        return {} if value == self.default else {"": value}

    def join_entries(self, entries: Mapping[str, str]) -> Any:
        """Return the value that consists of `entries`. This is the inverse of `split_entries`."""
        if isinstance(self.default, dict):
            return dict(entries)
        if isinstance(self.default, list):
            return list(entries)
        if self.entry_separator:
            return self.entry_separator.join(entries)
        return entries.get("", self.default)
