"""The `cogfit participants` command."""

import argparse

from .options import DATA_HELP, MODEL_HELP, Subparsers, add_spec_flags, parse_spec_flags
from .outputs import add_output_flags, print_result, validate_output_paths, write_output_files


def register_commands(subparsers: Subparsers) -> None:
    """Add the `participants` command to `subparsers`."""
    parser = subparsers.add_parser(
        "participants",
        help="fit all participants, and compare the groups",
        usage="cogfit participants data [data ...] --model MODEL --by COLUMN [--group COLUMN] [options]",
        allow_abbrev=False,
    )
    parser.add_argument("data", nargs="+", help=DATA_HELP)
    parser.add_argument("--model", required=True, help=MODEL_HELP)
    parser.add_argument("--covariates", nargs="+", metavar="COLUMN", help="columns to correlate the estimates with")
    add_spec_flags(parser)
    add_output_flags(parser)
    parser.set_defaults(handler=_run_participants)


def _run_participants(arguments: argparse.Namespace) -> None:
    """Call `cogfit.participants`, then print and write its result."""
    from .. import participants

    validate_output_paths(arguments)
    result = participants(arguments.data, arguments.model, arguments.covariates, **parse_spec_flags(arguments))
    print_result(result, arguments)
    write_output_files(result, arguments)
