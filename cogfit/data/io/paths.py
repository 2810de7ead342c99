"""Resolve paths, directories and glob patterns to file names and contents."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...errors import InputError
from ...limits import get_limit

FilePath = str | os.PathLike[str]

BYTES_PER_MB = 10**6
_DATA_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".dat",
    ".iqdat",
    ".xlsx",
    ".xlsm",
    ".xlsb",
    ".xls",
    ".ods",
    ".json",
    ".jsonl",
    ".sav",
    ".zsav",
)
# These often accompany text files, as a saved workspace or a copy, so they count only in a directory without any.
_SECONDARY_SUFFIXES = (".mat", ".rds", ".rda", ".rdata", ".parquet")
_EXCEL_LOCK_PREFIX = "~$"  # Excel creates such a file beside each open workbook


def expand_source_paths(source: FilePath) -> list[Path] | None:
    """Return the sorted data files in the directory or glob pattern `source`, or None if it is a single path.

    Raises:
        InputError: No file matches, or two files differ only in their suffix and so may hold the same data.
    """
    path = _parse_path(source)
    if os.path.isdir(path):
        matches = glob.glob(os.path.join(glob.escape(str(path)), "*"))
        matches = select_data_files(matches)
        suffix_list = ", ".join(_DATA_SUFFIXES + _SECONDARY_SUFFIXES)
        no_match_message = f'The folder "{source}" holds no data files ({suffix_list}).'
    elif not os.path.exists(path) and set(str(path)) & set("*?[") and "\0" not in str(path):
        matches = glob.glob(str(path), recursive=True)
        no_match_message = f'There is no file that matches "{source}".'
    else:
        return None
    paths = sorted(Path(match) for match in matches if os.path.isfile(match))
    paths = [path for path in paths if not path.name.startswith(_EXCEL_LOCK_PREFIX)]
    if not paths:
        raise InputError(no_match_message)
    _reject_duplicate_stems(paths)
    return paths


def select_data_files(names: Sequence[str]) -> list[str]:
    """Return those of the file `names` in a directory that have the suffix of a data format, except any README."""
    names = [name for name in names if Path(name).stem.lower() != "readme"]
    primary_names = [name for name in names if name.lower().endswith(_DATA_SUFFIXES)]
    return primary_names or [name for name in names if name.lower().endswith(_SECONDARY_SUFFIXES)]


def load_file_contents(sources: Sequence[FilePath]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the bytes of each distinct file in `sources`.

    The names include as many parent directories as are needed to make them unique.

    Raises:
        InputError: A file is absent, unreadable or larger than the upload limit.
    """
    source_by_path = {Path(os.path.abspath(_parse_path(source))): source for source in sources}
    depth = 1
    while len({path.parts[-depth:] for path in source_by_path}) < len(source_by_path):
        depth += 1
    for path, source in source_by_path.items():
        try:
            validate_file_size(path.stat().st_size, path.name)
            with path.open("rb") as file:
                content = file.read(int(get_limit("upload_mb") * BYTES_PER_MB) + 1)
        except InputError:
            raise
        except FileNotFoundError:
            raise InputError(f'There is no file "{source}". Check its name and its folder.') from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(
                f'"{source}" cannot be opened ({cause}). Check the path, and close it elsewhere.'
            ) from None
        yield "/".join(path.parts[-depth:]), content


def validate_file_size(byte_count: int, file_name: str) -> None:
    """Raise InputError if `byte_count` exceeds the upload limit."""
    if byte_count > get_limit("upload_mb") * BYTES_PER_MB:
        raise InputError(
            f"{file_name} is larger than {get_limit('upload_mb'):,} MB. Save a copy with only what you need."
        )


def _reject_duplicate_stems(paths: Sequence[Path]) -> None:
    """Raise InputError if two data files in `paths` differ only in their suffix."""
    path_by_stem: dict[Path, Path] = {}
    for path in paths:
        if path.suffix.lower() not in _DATA_SUFFIXES + _SECONDARY_SUFFIXES:
            continue
        first_path = path_by_stem.setdefault(path.with_suffix(""), path)
        if first_path != path:
            raise InputError(
                f"{first_path.name} and {path.name} may hold the same trials, which would count twice. "
                f'Choose one kind, as in "{path.parent / ("*" + first_path.suffix)}", or list the files.'
            )


def _parse_path(source: object) -> Path:
    """Convert `source` to a Path with "~" expanded, or raise InputError if it is empty or of another type."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The data must be a file's path or a pandas DataFrame, not {type(source).__name__}.")
    if not os.fspath(source):
        raise InputError("The data's path is empty. Give a file, a folder or a glob.")
    return Path(os.path.expanduser(os.fsdecode(source)))
