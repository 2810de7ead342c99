"""Decode text files strictly, so that labels that differ in a file also differ in its table."""

import io
import re

import pandas as pd

from ...errors import InputError, NoRowsError
from ..column import has_text_dtype
from ..table import Table, fold_text

FORMAT_ADVICE = "Save the table as CSV or as an Excel workbook."

# Short files contain too little evidence to distinguish all the single-byte encodings.
_CANDIDATE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_ASCII_DETECTION_BYTES = 200_000
_ENCODING_ADVICE = "Set `encoding` to the file's encoding, such as cp1250, cp1251, shift-jis, gbk or cp949."
# An ASCII letter directly after a non-ASCII byte may be the second byte of a character.
_ENCODING_INDEPENDENT_CAPITAL = re.compile(r"(?<![^\x00-\x7f])[A-Z]")


def transcode_to_utf8(content: bytes, file_name: str, requested_encoding: str) -> tuple[bytes, str]:
    """Return `content` in UTF-8 with LF line endings, and its source encoding, detected unless one is requested.

    Raises:
        InputError: `content` is empty, binary or markup, or has bytes that are invalid in the encoding.
    """
    import chardet

    encoding = requested_encoding
    if not encoding:
        # Only a non-ASCII byte can change the result after the first bytes.
        max_bytes = _ASCII_DETECTION_BYTES if content.isascii() else len(content) + 1
        detected = chardet.detect(content, include_encodings=_CANDIDATE_ENCODINGS, max_bytes=max_bytes)
        encoding = detected["encoding"] or ""
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read() if encoding else ""
    except UnicodeError:
        raise InputError(
            f"{file_name} is not text in the encoding {encoding.lower()}. {_ENCODING_ADVICE}", "encoding"
        ) from None
    if not encoding or "\0" in text:
        if requested_encoding:
            raise InputError(
                f"{file_name} is not text in the encoding {requested_encoding}. {_ENCODING_ADVICE}", "encoding"
            )
        raise InputError(f"{file_name} is a binary or damaged file, not a table. {FORMAT_ADVICE}")
    # Concatenated files retain their byte-order marks, and DOS programs end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    if not text or text.isspace():
        raise NoRowsError(f"{file_name} is empty, so it holds no trials. Check that the data were saved.")
    if re.match(r"\s*(<(\?xml|!doctype|html|table)|\*\*\* Header Start)", text, re.I):
        raise InputError(f"{file_name} is a web page, XML or a raw E-Prime log, not a table. {FORMAT_ADVICE}")
    utf8_content = text.encode()
    if utf8_content == content:
        utf8_content = content  # keep only one copy in memory
    return utf8_content, encoding.lower()


def reject_merged_labels(table: Table) -> None:
    """Raise InputError if two labels in a column of `table` would merge only because Windows-1252 was assumed.

    Labels are compared without case, and two unrelated characters of another encoding can decode to "Ø" and "ø".
    """
    if "windows-1252" not in table.read_settings.get("encoding", ""):
        return
    for name, raw_column in table.raw_columns.items():
        if raw_column.is_generated:
            continue
        text_arrays = [segment.values for segment in raw_column.segments if has_text_dtype(segment.values)]
        levels = (level for values in text_arrays for level in pd.unique(values))
        first_label_by_key: dict[str, str] = {}
        for label in (level.strip() for level in levels if isinstance(level, str) and not level.isascii()):
            first_label = first_label_by_key.setdefault(fold_text(label), label)
            if first_label != label and _lower_ascii_letters(first_label) != _lower_ascii_letters(label):
                raise InputError(
                    f'In {table.name}, column "{name}", "{first_label[:40]}" and "{label[:40]}" are one label in '
                    f"Windows-1252, but may be two in another encoding. {_ENCODING_ADVICE}",
                    "encoding",
                    [("They are one label: read as Windows-1252", {"encoding": "cp1252"})],
                )


def _lower_ascii_letters(label: str) -> str:
    """Lower the capitals of `label` that are the same letter in every ASCII-compatible encoding."""
    return _ENCODING_INDEPENDENT_CAPITAL.sub(lambda match: match[0].lower(), label)
