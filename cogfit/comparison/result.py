"""The result record of a model comparison, and its conversion to JSON and to a data frame."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..diagnostics.findings import Finding
from ..diagnostics.fit_result import serialize_finding
from ..diagnostics.fit_statistics import Measures
from ..json_values import to_strict_json
from .findings import collect_comparison_findings
from .likelihood_ratio import LikelihoodRatioTest
from .scores import BASELINES, CRITERIA, ModelScores, compute_akaike_weights

if TYPE_CHECKING:
    import pandas as pd

_REPORTED_MEASURES = ("k", "loglik", "g2", "df", "p", "aic", "aicc", "bic", "cv")
_WEIGHTED_CRITERIA = ("aic", "aicc", "bic")
_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True, repr=False)
class ComparisonRecord:
    """Several models' scores on the same rows. At least one of the two sets of scores is present."""

    individual: ModelScores | None
    """Scores of a separate fit for each unit of `by`."""
    pooled: ModelScores | None
    """Scores of one fit to all rows. None for participants whose trials depend on earlier trials."""
    criterion: str = "aic"
    pooled_error: str = ""
    """The error message, if the pooled fit failed."""

    @property
    def primary_scores(self) -> ModelScores:
        """The individual scores if there are any, and otherwise the pooled scores."""
        scores = self.individual or self.pooled
        assert scores is not None
        return scores

    @property
    def findings(self) -> list[Finding]:
        """The warnings and notes about the comparison."""
        return collect_comparison_findings(self.individual, self.pooled, self.criterion, self.pooled_error)

    def to_dict(self) -> dict[str, Any]:
        """Return strict JSON, with None for non-finite values. With `by`, the measures are sums over participants."""
        prepared = self.primary_scores.first_fit.prepared
        result: dict[str, Any] = {
            "response": prepared.response_sources["y"].text,
            "rows": prepared.dataset.selection.observation_count,
            "by": list(prepared.spec.by),
            "criterion": self.criterion,
            "seed": prepared.spec.seed,
            **summarize_scores(self.primary_scores, self.criterion),
        }
        if self.individual:
            result["people"] = _serialize_units(self.individual, self.criterion)
            result["pooled"] = summarize_scores(self.pooled, self.criterion) if self.pooled else None
        return result | {"findings": [serialize_finding(finding) for finding in self.findings]}

    def to_frame(self) -> "pd.DataFrame":
        """Return one row for each model or, with `by`, for each model of each participant."""
        import pandas as pd

        scores, model_count = self.primary_scores, len(self.primary_scores.fits)
        units = pd.DataFrame(scores.first_fit.prepared.dataset.selection.units, index=range(len(scores.included_mask)))
        measures = {name: scores.measures[name][:model_count] for name in _REPORTED_MEASURES}
        measures |= {
            f"{name}_weight": compute_akaike_weights(scores.get_criterion_values(name, summed=False))
            for name in _WEIGHTED_CRITERIA
        }
        columns = {name: values.T.ravel() for name, values in measures.items()}
        frame = pd.DataFrame({"model": scores.labels * len(units), **columns})
        units = units.rename(columns=lambda name: f"{name}_" if name in frame else name)
        return pd.concat([units.loc[units.index.repeat(model_count)].reset_index(drop=True), frame], axis=1)


@np.errstate(all="ignore")
def summarize_scores(scores: ModelScores, criterion: str) -> dict[str, Any]:
    """Return the JSON of the summed measures, the baselines, the tests, and the best model by `criterion`."""
    model_count, winner_index = len(scores.fits), scores.find_winner(criterion)
    return to_strict_json(
        {
            "units": int(scores.included_mask.sum()),
            "folds": scores.fold_count,
            "forwards": scores.uses_forward_chaining,
            "winner": None if winner_index is None else scores.labels[winner_index],
            "models": _serialize_models(scores),
            "baselines": {
                name.lower(): _serialize_measures(scores.totals, index)
                for index, name in enumerate(BASELINES, model_count)
            },
            "tests": [_serialize_test(scores, test) for test in scores.tests],
        }
    )


def _serialize_models(scores: ModelScores) -> list[dict[str, Any]]:
    """Return each model's summed measures, differences and weights, with its win counts or, for one unit, estimates."""
    criterion_values = {name: scores.get_criterion_values(name) for name in CRITERIA}
    win_counts = {name: scores.count_wins(name) for name in CRITERIA}
    entries = []
    for index, (label, fit) in enumerate(scores.fits.items()):
        entry = {
            "model": label,
            **_serialize_measures(scores.totals, index),
            "impossible": bool(np.isneginf(scores.totals["cv"][index])),
            "differences": {name: values[index] - values.min() for name, values in criterion_values.items()},
            "weights": {name: compute_akaike_weights(criterion_values[name])[index] for name in _WEIGHTED_CRITERIA},
        }
        if len(scores.included_mask) > 1:
            entry["wins"] = {
                name: float(counts[index]) if counts.any() else None for name, counts in win_counts.items()
            }
            entry["shares"] = {name: counts[index] / counts.sum() for name, counts in win_counts.items()}
        else:
            entry["parameters"] = dict(zip(fit.problem.names, fit.point[0], strict=True))
        entries.append(entry)
    return entries


def _serialize_measures(totals: Measures, index: int) -> dict[str, Any]:
    """Return the JSON of the `totals` of the model or baseline at `index`."""
    entry = to_strict_json({name: totals[name][index] for name in _REPORTED_MEASURES})
    return entry | {name: int(entry[name]) for name in ("k", "df") if entry[name] is not None}


def _serialize_test(scores: ModelScores, test: LikelihoodRatioTest) -> dict[str, Any]:
    """Return the JSON of `test`. With several units it is the summed test, with the number that are significant."""
    entry: dict[str, Any] = {
        "restricted": scores.labels[test.restricted_index],
        "general": scores.labels[test.general_index],
        "restrictions": test.nesting.restrictions,
        "on_bound": list(test.nesting.on_bound),
        "statistic": float(np.nansum(test.statistics)),
        "df": test.nesting.degrees_of_freedom * int(scores.included_mask.sum()),
    }
    if len(scores.included_mask) == 1:
        return entry | {"reference": test.reference, "p": test.p[0]}
    return entry | {
        "reference": test.reference.replace("F", "chi-square"),
        "p": test.summed_p,
        "significant": int(np.sum(test.p < _SIGNIFICANCE_LEVEL)) if test.reference else None,
    }


@np.errstate(all="ignore")
def _serialize_units(scores: ModelScores, criterion: str) -> list[dict[str, Any]]:
    """Return each unit's measures, estimates, tests and best model by `criterion`."""
    stacked = np.stack([scores.measures[name][: len(scores.fits)] for name in _REPORTED_MEASURES], axis=-1)
    measures = to_strict_json(stacked.swapaxes(0, 1))  # (units, models, measures)
    points = [
        to_strict_json(np.where(fit.prepared.absent_level_mask, np.nan, fit.point)) for fit in scores.fits.values()
    ]
    tests = [to_strict_json(np.stack([test.statistics, test.p], axis=-1)) for test in scores.tests]
    winner_indices = scores.get_criterion_values(criterion, summed=False).argmin(axis=0)
    has_winner = scores.has_unique_winner(criterion)
    entries = []
    for unit, unit_labels in enumerate(scores.first_fit.prepared.dataset.selection.units):
        models = [
            {
                "model": label,
                **dict(zip(_REPORTED_MEASURES, measures[unit][index], strict=True)),
                "parameters": dict(zip(fit.problem.names, points[index][unit], strict=True)),
            }
            for index, (label, fit) in enumerate(scores.fits.items())
        ]
        entries.append(
            {
                "unit": dict(unit_labels),
                "counted": bool(scores.included_mask[unit]),
                "winner": scores.labels[winner_indices[unit]] if has_winner[unit] else None,
                "models": models,
                "tests": [dict(zip(("statistic", "p"), test[unit], strict=True)) for test in tests],
            }
        )
    return entries
