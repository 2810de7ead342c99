"""Run the reader of a binary format in a subprocess, which a damaged file may crash and whose memory is limited."""

import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...limits import get_limit
from .paths import BYTES_PER_MB

_TIMEOUT_SECONDS = 300
_POLL_INTERVAL_SECONDS = 0.02
_MEMORY_PER_UNPACKED_MB = 4  # a reader holds the unpacked file, its arrays and their serialized copy


def run_reader_script(script_name: str, content: bytes, file_name: str, format_name: str, encoding: str) -> Any:
    """Convert `content` with a script, and return the object that the script built from it.

    Only the script's own output is unpickled, never bytes of the file.

    Args:
        script_name: A file in `scripts`. Its arguments are `encoding` and the limits on rows and on cells.
        content: The bytes of the file, which the script reads from standard input.
        file_name: The name of the file in messages.
        format_name: The name of the format in messages.
        encoding: The `encoding` option, or "".

    Raises:
        InputError: The script fails, times out or exceeds its memory limit.
    """
    import psutil

    script = Path(__file__).with_name("scripts") / script_name
    command = [sys.executable, "-P", str(script), encoding, str(int(get_limit("rows"))), str(int(get_limit("cells")))]
    max_memory_mb = _MEMORY_PER_UNPACKED_MB * get_limit("workbook_mb")
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    # On Windows, a virtual environment's interpreter is a child of the process that was started.
    process_tree = []
    with ThreadPoolExecutor(1) as executor:
        communication = executor.submit(process.communicate, content)
        try:
            while not wait([communication], _POLL_INTERVAL_SECONDS).done and time.monotonic() < deadline:
                with suppress(psutil.Error):
                    root = psutil.Process(process.pid)
                    process_tree = [root, *root.children()] if sys.platform == "win32" else [root]
                    if sum(member.memory_info().rss for member in process_tree) > max_memory_mb * BYTES_PER_MB:
                        raise InputError(
                            f"{file_name} needs more than {max_memory_mb:,} MB of memory. Save only the table, as CSV."
                        )
        finally:
            for child in process_tree[1:]:
                with suppress(psutil.Error):
                    child.kill()
            process.kill()
    if process.returncode:
        raise InputError(
            f"{file_name} is a damaged {format_name} file, holds objects that cannot be read, or needs another "
            "`encoding`. Save the table by itself, or export it as CSV."
        )
    return pickle.loads(communication.result()[0])
