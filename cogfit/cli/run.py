"""The `cogfit run` command."""

import argparse

from .options import Subparsers
from .outputs import add_output_flags, print_result, validate_output_paths, write_output_files


def register_commands(subparsers: Subparsers) -> None:
    """Add the `run` command to `subparsers`."""
    parser = subparsers.add_parser("run", help="repeat a saved analysis", allow_abbrev=False)
    parser.add_argument("file", help="a .cogfit file, from --save or the page")
    add_output_flags(parser)
    parser.set_defaults(handler=_run_saved_analysis)


def _run_saved_analysis(arguments: argparse.Namespace) -> None:
    """Repeat the analysis in `arguments.file`, then print and write its result."""
    from .. import load

    analysis = load(arguments.file)
    validate_output_paths(arguments)
    result = analysis.run()
    print_result(result, arguments)
    write_output_files(result, arguments, analysis)
