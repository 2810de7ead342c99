"""Helper functions that several test directories share."""

import cogfit


def fit_all_units(data, model, **options):
    """Run `cogfit.fit` and return the result dictionary of each unit."""
    return cogfit.fit(data, model, **options).to_dict()["fits"]


def fit_single_unit(data, model, **options):
    """Run `cogfit.fit` on data that form exactly one unit, and return its result dictionary."""
    (fit,) = fit_all_units(data, model, **options)
    return fit


def get_finding_codes(result):
    """Return the finding codes in the result dictionary of a fit or a comparison."""
    return [finding["code"] for finding in result["findings"]]
