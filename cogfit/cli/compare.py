"""The `cogfit compare` command."""

import argparse

from .options import DATA_HELP, MODELS_HELP, Subparsers, add_spec_flags, parse_spec_flags
from .outputs import add_output_flags, print_result, validate_output_paths, write_output_files


def register_commands(subparsers: Subparsers) -> None:
    """Add the `compare` command to `subparsers`."""
    usage = "cogfit compare data [data ...] --models MODEL MODEL [MODEL ...] [options]"
    parser = subparsers.add_parser("compare", help="compare models on the same rows", usage=usage, allow_abbrev=False)
    parser.add_argument("data", nargs="+", help=DATA_HELP)
    parser.add_argument("--models", "--model", required=True, action="extend", nargs="+", help=MODELS_HELP)
    parser.add_argument("--criterion", default="aic", help="the selection criterion: aic (default), aicc, bic or cv")
    parser.add_argument("--folds", default=10, metavar="N", help="folds of cross-validation (default 10; 0 skips it)")
    add_spec_flags(parser)
    add_output_flags(parser)
    parser.set_defaults(handler=_run_compare)


def _run_compare(arguments: argparse.Namespace) -> None:
    """Call `cogfit.compare`, then print and write its result."""
    from .. import compare

    validate_output_paths(arguments)
    options = parse_spec_flags(arguments)
    result = compare(arguments.data, arguments.models, criterion=arguments.criterion, folds=arguments.folds, **options)
    print_result(result, arguments)
    write_output_files(result, arguments)
