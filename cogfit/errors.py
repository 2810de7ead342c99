"""The exceptions whose messages are displayed to users."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

_MAX_LISTED_CHOICES = 12

Remedy = tuple[str, dict[str, Any]]  # a button label, and the option changes that the button applies


class InputError(ValueError):
    """Invalid data or options. The message states the cause and how to correct it.

    Attributes:
        message: The text for a form or a terminal, which presents the remedies separately.
        option: The invalid option, such as "x" or "model", so that a form can display the message beside it.
        remedies: Pairs of a button label and option changes that resolve the error. A list in the changes extends
            the option's list, and a dictionary updates the option's dictionary.
        row_index: The table index of the first row that the message names, if it names one.
    """

    def __init__(
        self, message: str, option: str = "data", remedies: Iterable[Remedy] = (), row_index: int | None = None
    ) -> None:
        """Store `message`, `option`, `remedies` and `row_index`."""
        super().__init__(message)
        self.message = message
        self.option = option
        self.remedies = tuple(remedies)
        self.row_index = row_index

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy and pickle by attributes, because the constructors of subclasses require more than `args`."""
        return type(self).__new__, (type(self), *self.args), self.__dict__

    def add_prefix(self, prefix: str) -> None:
        """Prepend `prefix` to the message, and keep every other attribute."""
        self.message = prefix + self.message
        self.args = (self.message,)


@dataclass(frozen=True)
class Evidence:
    """A small bar chart that shows why a question is asked: a histogram, or one bar for each level.

    Attributes:
        title: What the horizontal axis shows.
        labels: Each bar's label. An empty one is not drawn, as between the ends of a histogram.
        heights: Each bar's height.
        highlighted: The indices of the bars that the question is about.
        height_title: What the heights measure.
    """

    title: str
    labels: tuple[str, ...]
    heights: tuple[float, ...]
    highlighted: tuple[int, ...] = ()
    height_title: str = "rows"


class AmbiguousDataError(InputError):
    """Data with several plausible readings that give materially different results. The message is a question.

    There is a remedy for each reading. The last takes the data as they are, by adding `key` to the option `accept`.
    `str(error)` appends the remedies to `message`, as keyword arguments.

    Attributes:
        key: Identifies the question, as "kind:column" with any further parts.
        evidence: The chart that the page shows beside the question.
        is_settled: Whether the values leave little doubt about the first remedy, so that a suggestion may include it.
    """

    def __init__(
        self,
        message: str,
        key: str,
        remedies: Iterable[Remedy],
        evidence: Evidence | None = None,
        accept_label: str = "Use them as they are",
        is_settled: bool = False,
    ) -> None:
        """Store the question. `accept_label` is empty if the values cannot be fitted as they are."""
        accept_remedies = [(accept_label, {"accept": [key]})] if accept_label else []
        super().__init__(message, "data", [*remedies, *accept_remedies])
        self.key = key
        self.evidence = evidence
        self.is_settled = is_settled

    def __str__(self) -> str:
        """Return the question, and a line with the keyword arguments of each remedy."""
        lines = [self.message]
        for label, changes in self.remedies:
            arguments = ", ".join(f"{name}={value!r}" for name, value in changes.items())
            lines.append(f"  {label}: {arguments}")
        return "\n".join(lines)


class NoRowsError(InputError):
    """A file with no data rows. When several files are read, it is skipped with a note."""


class ServiceError(RuntimeError):
    """A failure to process valid input, such as a terminated worker. The message states what to do next.

    Attributes:
        is_transient: Whether the failure is likely to be temporary, in which case the page retries automatically.
    """

    def __init__(self, message: str, is_transient: bool = False) -> None:
        """Store `message`, and whether the failure is transient."""
        super().__init__(message)
        self.is_transient = is_transient


def build_missing_extra_error(purpose: str, extra: str) -> ServiceError:
    """Return the error stating that `purpose` requires the optional dependency group `extra`."""
    return ServiceError(f'{purpose} needs cogfit\'s "{extra}" extra. Install it with: pip install ".[{extra}]"')


def build_unknown_name_error(kind: str, name: object, valid_names: Iterable[str], option: str) -> InputError:
    """Return the error for a `name` that is not in `valid_names`, with the closest match and the choices.

    `kind` is the noun for the name in the message, such as "column". The error is attributed to `option`.
    """
    choices = list(valid_names)
    choice_by_casefold = {choice.casefold(): choice for choice in choices}
    closest = get_close_matches(str(name).casefold(), choice_by_casefold, n=1)
    hint = f' Did you mean "{choice_by_casefold[closest[0]]}"?' if closest else ""
    choice_list = ", ".join(choices[:_MAX_LISTED_CHOICES])
    if len(choices) > _MAX_LISTED_CHOICES:
        choice_list += f" and {len(choices) - _MAX_LISTED_CHOICES:,} more"
    return InputError(f'There is no {kind} "{name}".{hint} The choices are: {choice_list or "none"}.', option)


def apply_remedy(options: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` with a remedy's `changes`: a list extends, a dictionary updates, anything else replaces."""
    merged = dict(options)
    for name, change in changes.items():
        current = merged.get(name)
        if isinstance(change, dict) and isinstance(current, Mapping):
            merged[name] = {**current, **change}
        elif isinstance(change, list) and current:
            merged[name] = [*(current if isinstance(current, list | tuple) else [current]), *change]
        else:
            merged[name] = change
    return merged
