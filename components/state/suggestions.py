"""The suggested analyses of the current data, as `cogfit.suggest_models` ranks them."""

from collections.abc import Sequence

from cogfit.pipeline.suggestions import suggest_analyses
from cogfit.suggestions.suggestion import Suggestion

from .codecs import MODEL_CODEC
from .data_source import DataSource, try_read_source_table, try_read_table
from .option_changes import apply_options
from .participant_focus import close_participant, is_participant_open
from .settings import TRANSFORM_SETTINGS, Settings

# The settings in which a suggestion's options choose and transform rows. `wide` is replaced as a whole.
STEP_SETTINGS = ("compute", "keep", "where", "trim", "exclude", "accept")


def list_suggestions(settings: Settings, source: DataSource) -> list[Suggestion]:
    """Return the suggestions for the data of `settings`, best first, or none if the files cannot be read.

    They are those of the files as read, unless the user has transformed the table otherwise than one of those does.
    """
    source_table = try_read_source_table(source, settings)
    if source_table is None:
        return []
    suggestions = suggest_analyses(source_table)
    transforms = settings.get_values(TRANSFORM_SETTINGS)
    candidates = [Settings(), *map(encode_suggestion, suggestions)]
    if any(candidate.get_values(TRANSFORM_SETTINGS) == transforms for candidate in candidates):
        return suggestions
    return suggest_analyses(try_read_table(source, settings) or source_table)


def encode_suggestion(suggestion: Suggestion) -> Settings:
    """Return the default settings with the model and the options of `suggestion`."""
    return apply_options(Settings(), {"model": suggestion.model, **suggestion.options})


def find_current_suggestion(settings: Settings, suggestions: Sequence[Suggestion]) -> Suggestion | None:
    """Return the one of `suggestions` that has the model of `settings` and differs least from it, or None."""
    closed_settings = close_participant(settings)

    def count_differences(suggestion: Suggestion) -> int:
        """Return the number of choices in which `suggestion` differs from `settings`."""
        differences = encode_suggestion(suggestion).find_differences(closed_settings) - {"study"}
        return len(differences) + (is_participant_open(settings) != bool(suggestion.options.get("by")))

    matches = [
        suggestion
        for suggestion in suggestions
        if all(getattr(settings, name) == text for name, text in MODEL_CODEC.encode(suggestion.model).items())
    ]
    return min(matches, key=count_differences, default=None)


def remove_suggested_steps(settings: Settings, suggestions: Sequence[Suggestion]) -> Settings:
    """Remove the filters and transforms that one of `suggestions` set. No participant may be open in `settings`."""
    for suggested in map(encode_suggestion, suggestions):
        for name in STEP_SETTINGS:
            suggested_entries, entries = suggested.get_entries(name), settings.get_entries(name)
            if name == "where":
                is_suggested = settings.where in (suggested.where, f"({suggested.where})")
                settings = settings.reset_values(["where"]) if is_suggested else settings
            elif suggested_entries.items() <= entries.items():
                remaining = {key: text for key, text in entries.items() if key not in suggested_entries}
                settings = settings.replace_entries(name, remaining)
        if settings.wide == suggested.wide:
            settings = settings.reset_values(["wide"])
    return settings
