"""Participant labels that file names hold, where a participant has several files."""

import re
from collections.abc import Sequence

FILE_PARTICIPANT_COLUMN = "file_participant"

_SESSION_PART = re.compile(r"(?i)[ _.-]*(?<![a-z])(?:session|sess|ses|block|run|day|part|visit|week)[ _-]?\d+")
_PARTICIPANT_PART = re.compile(r"(?i)(?<![a-z])(?:participant|subject|subj|sub|ppt|pp|vp|id|p|s)[ _-]?\d+")


def extract_participant_labels(file_names: Sequence[str]) -> list[str]:
    """Return the participant in each of `file_names`, or an empty list unless there are several and one recurs.

    A label is the name up to its participant number, without any session number. So p1_day1 and p1_easy are both p1,
    and anna_day2 is anna, but old_p1 and young_p1 are different participants.
    """
    labels = []
    for file_name in file_names:
        stem, session_count = _SESSION_PART.subn("", file_name.rpartition(".")[0] or file_name)
        participant_match = _PARTICIPANT_PART.search(stem)
        if not (participant_match or session_count):
            return []
        labels.append((stem[: participant_match.end()] if participant_match else stem).strip(" _.-/"))
    return labels if all(labels) and 1 < len(set(labels)) < len(labels) else []
