"""The `cogfit fit` command."""

import argparse

from .options import DATA_HELP, MODEL_HELP, Subparsers, add_spec_flags, parse_spec_flags
from .outputs import add_output_flags, print_result, validate_output_paths, write_output_files


def register_commands(subparsers: Subparsers) -> None:
    """Add the `fit` command to `subparsers`."""
    usage = "cogfit fit data [data ...] --model MODEL [options]"
    parser = subparsers.add_parser("fit", help="fit a model to a file", usage=usage, allow_abbrev=False)
    parser.add_argument("data", nargs="+", help=DATA_HELP)
    parser.add_argument("--model", required=True, help=MODEL_HELP)
    add_spec_flags(parser)
    add_output_flags(parser)
    parser.set_defaults(handler=_run_fit)


def _run_fit(arguments: argparse.Namespace) -> None:
    """Call `cogfit.fit`, then print and write its result."""
    from .. import fit

    validate_output_paths(arguments)
    result = fit(arguments.data, arguments.model, **parse_spec_flags(arguments))
    print_result(result, arguments)
    write_output_files(result, arguments)
