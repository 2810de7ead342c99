"""Tables and paragraphs for a model comparison, for the terminal, notebooks and the page.

`summary` is the comparison's `to_dict()`, or its "pooled" entry. Both have "models", "baselines" and "tests".
"""

from collections.abc import Iterator

from ..comparison.findings import MIN_DECISIVE_DIFFERENCE
from ..comparison.scores import BASELINES, CRITERIA
from ..expressions.typeset import format_symbol
from ..formatting import format_fixed, format_list, format_number
from .blocks import Block, Entry, Rows
from .fit_tables import format_finding
from .phrases import MISSING_VALUE, format_p_cell, format_percentage

MEASURE_HEADINGS = {"k": "k", "loglik": "ln L", "g2": "G²", "df": "df", "p": "p"} | CRITERIA | {"cv": "CV ln L"}
"""The column heading of each measure, in display order."""


def build_comparison_blocks(result: Entry) -> Iterator[Block]:
    """Build the summary of a comparison from its `to_dict()`: by participant, pooled, or both."""
    criterion = result["criterion"]
    heading = f"Models of {result['response']}, fitted to the same {result['rows']:,} rows by maximum likelihood"
    if "people" in result:
        yield f"{heading}, for each of {result['units']:,} values of {', '.join(result['by'])}"
        yield from _build_summary_blocks(result, criterion, "Summed over participants: ")
        yield build_wins_table(result)
        if result["pooled"]:
            pooled_summary = result["pooled"] | {"tests": []}
            yield from _build_summary_blocks(pooled_summary, criterion, "Pooled, as if from one participant: ")
    else:
        yield heading
        yield from _build_summary_blocks(result, criterion)
    yield from map(format_finding, result["findings"])


def _build_summary_blocks(summary: Entry, criterion: str, prefix: str = "") -> Iterator[Block]:
    """Build the conclusion, after `prefix`, then the table of measures and the likelihood-ratio tests."""
    yield prefix + format_conclusion(summary, criterion)
    yield build_measures_table(summary)
    if summary["folds"]:
        yield f"CV ln L: {describe_cross_validation(summary)}"
    if summary["tests"]:
        yield build_likelihood_ratio_table(summary)
        notes = [note for note in map(describe_reference_distribution, summary["tests"]) if note]
        if notes:
            yield "\n".join(notes)


def format_conclusion(summary: Entry, criterion: str) -> str:
    """State in one sentence which model `criterion` favors, and by how much."""
    criterion_name, models = CRITERIA[criterion], summary["models"]
    if len(models) == 1:
        return f"{models[0]['model']} is the only candidate model so far."
    ranking = sorted(
        (model["differences"][criterion], model["model"])
        for model in models
        if model[criterion] is not None and model["differences"][criterion] is not None
    )
    if not ranking:
        return f"{criterion_name} is not defined for all of these models."
    best_label = ranking[0][1]
    if len(ranking) == 1:
        return f"{criterion_name} favours {best_label}."
    difference, second_label = ranking[1]
    if summary["winner"] is None:
        return f"{criterion_name} cannot tell {best_label} from {second_label}."
    # Differences are on the deviance scale, while cross-validation is reported as a log-likelihood.
    margin = f"{format_fixed(difference / 2, 1)} in ln L" if criterion == "cv" else format_fixed(difference, 1)
    caveat = ", which is weak evidence" if difference < MIN_DECISIVE_DIFFERENCE else ""
    return f"{criterion_name} favours {best_label}, by {margin} over {second_label}{caveat}."


def describe_cross_validation(summary: Entry) -> str:
    """Describe the cross-validation scheme: forward chaining or k-fold."""
    if summary["forwards"]:
        return f"the second half of the trials, predicted in {summary['folds']} blocks from all earlier trials."
    return f"each trial predicted by a fit that excluded it, in {summary['folds']} folds."


def build_measures_table(summary: Entry) -> Rows:
    """Build the table of measures for the null, candidate and saturated models, with each criterion's weights."""
    models = summary["models"]
    null, saturated = ({"model": name, **summary["baselines"][name.lower()]} for name in BASELINES)
    entries = [null, *models]
    if saturated["loglik"] is not None:
        entries.append(saturated)
    columns = [["", *(entry["model"] for entry in entries)]]
    for name, heading in MEASURE_HEADINGS.items():
        if all(_format_measure(name, model) == MISSING_VALUE for model in models):
            continue
        columns.append([heading, *(_format_measure(name, entry) for entry in entries)])
        if len(models) > 1 and name in models[0]["weights"]:
            weights = [_format_weight(entry["weights"][name]) if "weights" in entry else "" for entry in entries]
            columns.append(["weight", *weights])
    return [list(row) for row in zip(*columns, strict=True)]


def build_wins_table(summary: Entry) -> Rows:
    """Build the table of how many participants each model fits best, under each criterion."""
    criteria = [name for name in CRITERIA if summary["models"][0]["wins"][name] is not None]
    rows = [["Participants best fitted, by", *(MEASURE_HEADINGS[name].removesuffix(" ln L") for name in criteria)]]
    for model in summary["models"]:
        cells = [f"{model['wins'][name]:.4g} ({format_percentage(model['shares'][name])})" for name in criteria]
        rows.append([model["model"], *cells])
    return rows


def build_likelihood_ratio_table(summary: Entry) -> Rows:
    """Build the table of likelihood-ratio tests between nested models."""
    is_by_participant = "significant" in summary["tests"][0]
    rows = [["Likelihood-ratio test of", "within", "ΔG²", "df", "p"]]
    if is_by_participant:
        rows[0].append("Participants with p < .05")
    for test in summary["tests"]:
        row = [test["restricted"], test["general"], format_fixed(test["statistic"]), f"{test['df']:,}"]
        row.append(format_p_cell(test["p"]))
        if is_by_participant:
            significant_count = test["significant"]
            row.append(MISSING_VALUE if significant_count is None else f"{significant_count:,} of {summary['units']:,}")
        rows.append(row)
    return rows


def format_restrictions(test: Entry) -> str:
    """Format the parameter values that reduce the general model of `test` to the restricted one."""
    return ", ".join(f"{format_symbol(name)} = {format_number(value)}" for name, value in test["restrictions"].items())


def describe_reference_distribution(test: Entry) -> str:
    """Explain why the reference distribution of `test` is not the standard χ². Return "" if it is."""
    pair = f"{test['restricted']} within {test['general']}"
    if not test["reference"]:
        return f"{pair}: the restriction leaves another parameter with no effect, so no χ² applies and p is withheld."
    is_f_test = test["reference"].startswith("F")
    distribution = "F, since the error variance is estimated" if is_f_test else "χ²"
    boundary_names = [format_symbol(name) for name in test["on_bound"]]
    if len(boundary_names) == 1:
        return f"{pair}: {boundary_names[0]} is on a bound, so p comes from a mixture of {distribution}."
    if boundary_names:
        return (
            f"{pair}: {format_list(boundary_names)} are on a bound, so p comes from a mixture of {distribution}. "
            "With several bounds it is conservative."
        )
    return f"{pair}: p comes from {distribution}." if is_f_test else ""


def _format_measure(name: str, entry: Entry) -> str:
    """Format the measure `name` of one model's `entry`."""
    if name == "cv" and entry.get("impossible"):
        return "−∞"
    if name == "p":
        return format_p_cell(entry[name])
    if name in ("k", "df"):
        return format_number(entry[name])
    return format_fixed(entry[name])


def _format_weight(weight: float | None) -> str:
    """Format an Akaike or Schwarz weight without its leading zero."""
    return MISSING_VALUE if weight is None else f"{weight:.2f}".removeprefix("0")
