"""What a column's name and the form of its labels suggest about whether it identifies participants.

This evidence only breaks ties between columns whose values are arranged as participant labels would be.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from .vocabulary import (
    CONDITION_WORDS,
    FAILURE_WORDS,
    METADATA_WORDS,
    PARTICIPANT_WORDS,
    PREDICTOR_WORDS,
    SCORE_WORDS,
    SUCCESS_WORDS,
    TIME_WORDS,
    TRIAL_COUNT_WORDS,
    split_name_words,
)

DEMOGRAPHIC_WORDS = frozenset({"age", "sex", "gender", "handedness", "alter", "geschlecht", "sexe", "sexo", "edad"})
TRIAL_WORDS = frozenset({"trial", "trialn", "trialnr", "trialno", "trialnum", "essai", "ensayo", "durchgang"})
BLOCK_WORDS = frozenset({"block", "blk", "session", "sess", "ses", "run", "day", "phase", "part", "round", "game"})

_IDENTIFIER_WORDS = frozenset({"id", "idx", "index", "nr", "no", "num", "number", "code", "name", "label", "uid"})
_PARTICIPANT_WORDS = frozenset({*PARTICIPANT_WORDS, "sbj", "sid", "pp", "ppn", "vpn", "versuchsperson"}) - {"id"}
# These nouns can also denote a stimulus or a group, so they count only if each label's rows are consecutive.
_INDIVIDUAL_WORDS = frozenset({"animal", "monkey", "rat", "mouse", "patient", "child", "worker", "user", "rater"})
_OTHER_ROLE_WORDS = frozenset(
    (
        *CONDITION_WORDS,
        *FAILURE_WORDS,
        *METADATA_WORDS,
        *PREDICTOR_WORDS,
        *SCORE_WORDS,
        *SUCCESS_WORDS,
        *TIME_WORDS,
        *TRIAL_COUNT_WORDS,
        *DEMOGRAPHIC_WORDS,
        *TRIAL_WORDS,
        *BLOCK_WORDS,
        *("list", "word", "image", "picture", "target", "type", "category", "tree", "pair", "study", "experiment"),
    )
)
_LABEL_PREFIXES = _PARTICIPANT_WORDS | _INDIVIDUAL_WORDS | {"p", "s", "id"}
_NUMBERED_LABEL = re.compile(r"([^\W\d_]+)[ _.-]?\d+")
_RANDOM_IDENTIFIER = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])(?:[0-9a-f-]{12,}|[0-9A-Z]{12,})")
_MAX_CACHED_NAMES = 4096


class NameEvidence(Enum):
    """What the name of a column suggests."""

    PARTICIPANT = auto()
    """A participant identifier and nothing else, such as subj_idx or worker_id."""
    INDIVIDUAL = auto()
    """Possibly participants, such as monkey or prolific_pid."""
    IDENTIFIER = auto()
    """An identifier of something unknown, such as sona_id."""
    UNKNOWN = auto()
    OTHER_ROLE = auto()
    """A block, item, condition, response or measurement."""


@lru_cache(_MAX_CACHED_NAMES)
def get_name_words(name: str) -> frozenset[str]:
    """Return the set of words in the column `name`, each also without a plural s."""
    words = split_name_words(name)[:-1]
    return frozenset((*words, *(word.removesuffix("s") for word in words if len(word) > 3)))


@lru_cache(_MAX_CACHED_NAMES)
def classify_name(name: str) -> NameEvidence:
    """Return what the column `name` suggests."""
    words = {part for word in split_name_words(name)[:-1] for part in _split_identifier_suffix(word)}
    nouns = words - _IDENTIFIER_WORDS
    if nouns and (nouns <= _PARTICIPANT_WORDS or (nouns <= _INDIVIDUAL_WORDS and nouns != words)):
        return NameEvidence.PARTICIPANT
    if ((nouns | get_name_words(name)) - _IDENTIFIER_WORDS) & _OTHER_ROLE_WORDS:
        return NameEvidence.OTHER_ROLE
    if nouns & _PARTICIPANT_WORDS or (nouns and nouns <= _INDIVIDUAL_WORDS):
        return NameEvidence.INDIVIDUAL
    return NameEvidence.IDENTIFIER if "id" in words else NameEvidence.UNKNOWN


def is_identifier_label(label: str) -> bool:
    """Return whether `label` is a word and a number, such as T12, or a long random code."""
    return bool(_NUMBERED_LABEL.fullmatch(label) or _RANDOM_IDENTIFIER.fullmatch(label))


def classify_labels(labels: Sequence[str]) -> NameEvidence:
    """Return what the form of the text `labels` suggests: S01 is a participant, T1 an identifier, list1 neither."""
    if all(map(_RANDOM_IDENTIFIER.fullmatch, labels)):
        return NameEvidence.INDIVIDUAL
    matches = [_NUMBERED_LABEL.fullmatch(label) for label in labels]
    if not all(matches):
        return NameEvidence.UNKNOWN
    prefixes = {match[1].casefold() for match in matches if match}
    if prefixes <= _LABEL_PREFIXES:
        # A single letter also numbers stimuli, sessions and positions.
        return NameEvidence.PARTICIPANT if min(map(len, prefixes)) > 1 else NameEvidence.INDIVIDUAL
    has_other_role = any(len(prefix) > 1 and prefix in _OTHER_ROLE_WORDS for prefix in prefixes)
    return NameEvidence.OTHER_ROLE if has_other_role else NameEvidence.IDENTIFIER


def classify_file_names(file_names: Sequence[str]) -> NameEvidence:
    """Return what the parts in which `file_names` differ suggest: p1.csv is a participant, p1_block2.csv a block."""
    token_lists = [re.findall(r"[^\W\d_]+|\d+", name.rpartition(".")[0].casefold()) for name in file_names]
    if len({len(tokens) for tokens in token_lists}) > 1:
        return NameEvidence.UNKNOWN
    prefixes, has_varying_word, previous_token = set(), False, ""
    for tokens in zip(*token_lists, strict=True):
        if len(set(tokens)) > 1:
            prefixes.add(previous_token)
            has_varying_word |= not all(token.isdecimal() for token in tokens)
        previous_token = tokens[0]
    if prefixes & _LABEL_PREFIXES:
        return NameEvidence.PARTICIPANT
    if prefixes & (BLOCK_WORDS | {*CONDITION_WORDS, "list", "week", "level", "wave", "chunk"}) and len(prefixes) == 1:
        return NameEvidence.OTHER_ROLE
    return NameEvidence.UNKNOWN if has_varying_word else NameEvidence.IDENTIFIER


def _split_identifier_suffix(word: str) -> tuple[str, ...]:
    """Split a compound such as "subjnum" or "blockid" into its known noun and its identifier word."""
    for suffix in _IDENTIFIER_WORDS:
        stem = word.removesuffix(suffix)
        if stem != word and len(stem) > 1 and (stem in _LABEL_PREFIXES or stem in _OTHER_ROLE_WORDS):
            return stem, suffix
    return (word,)
