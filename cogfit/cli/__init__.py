"""The `cogfit` command. Subcommands defer their imports, so that `--help` does not load NumPy."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from ..dashboard import import_dashboard_module
from ..errors import InputError
from . import compare, fit, participants, recover, run, suggest
from .options import format_input_error
from .progress_bar import run_with_progress

EXIT_INPUT_ERROR = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT
EXIT_BROKEN_PIPE = 141  # 128 + SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` (by default `sys.argv[1:]`) selects, and return its exit status."""
    arguments = _build_parser().parse_args(argv)
    from ..own.files import load_models

    for stream in (sys.stdout, sys.stderr):
        # Redirected output on Windows uses a code page that cannot encode γ or χ².
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")
    try:
        load_models(*arguments.model_files)
        with nullcontext() if arguments.handler is _serve_dashboard else run_with_progress():
            arguments.handler(arguments)
        sys.stdout.flush()
    except InputError as error:
        print(format_input_error(error), file=sys.stderr)
        return EXIT_INPUT_ERROR
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Redirect stdout so that the flush at exit does not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_BROKEN_PIPE
    return 0


def _build_parser() -> argparse.ArgumentParser:
    """Build the parser of the server's flags and of every subcommand."""
    parser = argparse.ArgumentParser(
        prog="cogfit", description="Fit cognitive models. With no command, open the dashboard."
    )
    parser.add_argument("--host", default="127.0.0.1", help="the address to serve on (default: this computer only)")
    parser.add_argument("--port", type=int, help="the port (default: 8050, or any free one)")
    parser.add_argument("--no-browser", action="store_true", help="do not open a browser")
    parser.add_argument(
        "--models",
        action="append",
        default=[],
        dest="model_files",
        metavar="FILE.py",
        help="add the models that a Python file declares; put it before any command",
    )
    parser.set_defaults(handler=_serve_dashboard)
    subparsers = parser.add_subparsers(title="commands")
    for module in (suggest, fit, participants, compare, recover, run):
        module.register_commands(subparsers)
    return parser


def _serve_dashboard(arguments: argparse.Namespace) -> None:
    """Serve the dashboard until the process is interrupted."""
    import_dashboard_module("launch").serve_dashboard(arguments.host, arguments.port, not arguments.no_browser)
