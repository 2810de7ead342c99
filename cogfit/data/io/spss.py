"""Read SPSS .sav files. A coded variable has its codes as numbers and its value labels as labels."""

from dataclasses import replace

from ...spec import Spec
from ..table import Table
from .frames import assign_value_labels, read_frame
from .subprocess_reader import run_reader_script


def read_spss(content: bytes, file_name: str, spec: Spec) -> Table:
    """Read the SPSS file `content` in a subprocess, with the `encoding` and `decimal` options of `spec`.

    Raises:
        InputError: The subprocess fails or times out, or the table is empty or too large.
    """
    frame, labels_by_column, encoding = run_reader_script("convert_spss.py", content, file_name, "SPSS", spec.encoding)
    frame.index += 1
    table = assign_value_labels(read_frame(frame, file_name, "case", spec.decimal), labels_by_column)
    return replace(table, read_settings={"encoding": spec.encoding or str(encoding).lower()})
