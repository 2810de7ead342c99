"""Error rates and coverage of group tests and hierarchical fits: python -m benchmarks.studies [studies]

Participants vary, but both groups have the same population means, so every rejection is a type I error.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import chi2

import cogfit

DELAYS, TRIAL_COUNT, GROUP_SIZE = np.arange(11.0), 60, 15
MEANS, SDS = {"gamma": 2.0, "r": 1.1}, {"gamma": 0.35, "r": 0.2}


def simulate_study(rng):
    """Simulate two groups from one population, which is normal in logit gamma and log r."""
    gamma, r = (rng.normal(MEANS[name], SDS[name], (2 * GROUP_SIZE, 1)) for name in MEANS)
    correct = rng.binomial(TRIAL_COUNT, expit(np.exp(r) * expit(gamma) ** DELAYS))
    participant_ids = np.repeat(np.arange(2 * GROUP_SIZE), len(DELAYS))
    columns = {
        "id": participant_ids,
        "group": participant_ids // GROUP_SIZE,
        "x": np.tile(DELAYS, 2 * GROUP_SIZE),
        "y": correct.ravel(),
    }
    return pd.DataFrame(columns)


def detect_errors(table, hierarchical):
    """Analyze one study, and return whether each kind of error occurred, keyed by its description."""
    options = {"model": "retention", "n": TRIAL_COUNT}
    summary = cogfit.participants(table, **options, group="group", hierarchical=hierarchical).summary
    events = {f"Welch's test of {test['parameter']} rejects": test["p"] < 0.05 for test in summary["tests"]}
    group_fit = cogfit.fit(table, **options, vary={"gamma": "group"}, derived={"gap": "`gamma[1]` - `gamma[0]`"})
    difference = group_fit.to_dict()["fits"][0]["derived"]["gap"]
    events["A cluster-robust interval for the gap in gamma misses 0"] = (
        not difference["lower"] < 0 < difference["upper"]
    )
    log_likelihoods = [result.statistics.model["loglik"][0] for result in (cogfit.fit(table, **options), group_fit)]
    events["A likelihood-ratio test on pooled rows would reject"] = (
        chi2.sf(2 * (log_likelihoods[1] - log_likelihoods[0]), 1) < 0.05
    )
    fit = summary["hierarchical"]
    if fit:
        events["The hierarchical fit fails to converge"] = fit["population"]["r"]["mean_se"] is None
        for test in fit["group_tests"]:
            events[f"The hierarchical test of {' and '.join(test['parameters'])} rejects"] = test["p"] < 0.05
        for name, entry in fit["population"].items():
            for statistic, true_value in (("mean", MEANS[name]), ("sd", SDS[name])):
                is_covered = entry[f"{statistic}_lower"] <= true_value <= entry[f"{statistic}_upper"]
                events[f"The interval misses the population's {statistic} of {name}"] = not is_covered
    return events


def main():
    """Print a Markdown table of error rates. Half of the studies also get a hierarchical fit."""
    study_count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    rng = np.random.default_rng(11)
    rows = [detect_errors(simulate_study(rng), hierarchical=index < study_count // 2) for index in range(study_count)]
    events = pd.DataFrame(rows).astype(float)
    print("| Event | Studies | Rate |\n| --- | --- | --- |")
    for name, occurrences in events.items():
        print(f"| {name} | {occurrences.count():,} | {occurrences.mean():.1%} |")


if __name__ == "__main__":
    main()
