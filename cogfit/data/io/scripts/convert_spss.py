"""A script that reads an SPSS file from standard input and writes its pickled contents to standard output.

pyreadstat is written in C and crashes on some damaged files, which must not terminate the dashboard or a notebook.
"""

import io
import pickle
import sys


def convert_spss_stream(encoding: str, max_rows: int, max_cells: int) -> None:
    """Pickle (data frame, value labels, file encoding). An empty `encoding` selects the one that the file declares."""
    import pyreadstat

    content = sys.stdin.buffer.read()
    metadata = pyreadstat.read_sav(io.BytesIO(content), metadataonly=True, encoding=encoding or None)[1]
    # One row beyond the limits lets the caller reject the file. Its declared row count may be absent or wrong.
    row_limit = min(max_rows, max_cells // max(len(metadata.column_names), 1)) + 1
    frame = pyreadstat.read_sav(io.BytesIO(content), encoding=encoding or None, row_limit=row_limit)[0]
    pickle.dump((frame, metadata.variable_value_labels, metadata.file_encoding), sys.stdout.buffer)


if __name__ == "__main__":
    convert_spss_stream(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
