"""Multinomial processing trees."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..definition import Model, ModelExample
from ..tree_equations import build_tree_model

TWO_HIGH_THRESHOLD_EQUATIONS = """\
old hit Do
old hit (1-Do)*g
old miss (1-Do)*(1-g)
new false_alarm (1-Dn)*g
new correct_rejection Dn
new correct_rejection (1-Dn)*(1-g)
"""
PAIR_CLUSTERING_EQUATIONS = """\
pairs E1 c*r
pairs E2 (1-c)*u^2
pairs E3 2*(1-c)*u*(1-u)
pairs E4 c*(1-r)
pairs E4 (1-c)*(1-u)^2
singletons F1 u
singletons F2 1-u
"""
_RECOGNITION_CATEGORIES = ["hit", "miss", "false_alarm", "correct_rejection"]
_EXAMPLE_OPTIONS = {"y": "count", "columns": {"category": "category"}}
_GUESS_DESCRIPTION = "Probability of guessing old when nothing is detected"


def _build_library_tree(equations: str, descriptions: dict[str, str], name: str, **documentation: Any) -> Model:
    """Build a tree model with its parameters described, and ordered, as in `descriptions`."""
    model = build_tree_model(equations)
    parameters_by_name = {parameter.name: parameter for parameter in model.parameters}
    parameters = tuple(
        replace(parameters_by_name[key], description=description) for key, description in descriptions.items()
    )
    return replace(model, name=name, parameters=parameters, documentation=replace(model.documentation, **documentation))


TWO_HIGH_THRESHOLD = _build_library_tree(
    TWO_HIGH_THRESHOLD_EQUATIONS.replace("Do", "D").replace("Dn", "D"),
    {"D": "Probability that an item is detected as old, or as new", "g": _GUESS_DESCRIPTION},
    name="two-high-threshold",
    title="Two-high threshold",
    summary="An item is detected as old or new, or else guessed at. The categories are hit, miss, fa and cr.",
    equation=r"H = D + (1 - D)\,g,\; F = (1 - D)\,g",
    source="Snodgrass & Corwin (1988), Journal of Experimental Psychology: General, 117, 34–50",
    example=ModelExample(
        "Detect or guess",
        "100 old and 100 new items. Two rates give two parameters, so the fit is perfect and tests nothing.",
        lambda rng: {"category": _RECOGNITION_CATEGORIES, "count": 50},
        _EXAMPLE_OPTIONS,
        {"D": 0.55, "g": 0.4},
    ),
)

TWO_HIGH_THRESHOLD_UNEQUAL = _build_library_tree(
    TWO_HIGH_THRESHOLD_EQUATIONS,
    {
        "Do": "Probability that an old item is detected",
        "Dn": "Probability that a new item is detected",
        "g": _GUESS_DESCRIPTION,
    },
    name="two-high-threshold-unequal",
    title="Two-high threshold (unequal)",
    summary="Old and new items are detected at different rates. It needs g to be separate for two or more conditions.",
    equation=r"H = D_o + (1 - D_o)\,g,\; F = (1 - D_n)\,g",
    source="Bröder & Schütz (2009), Journal of Experimental Psychology: Learning, Memory, and Cognition, 35, 587–606",
    example=ModelExample(
        "Guessing follows the base rate",
        "Tests with 25%, 50% and 75% old items. Guessing is separate for each, and detection is shared.",
        lambda rng: {"percent_old": np.repeat([25, 50, 75], 4), "category": _RECOGNITION_CATEGORIES * 3, "count": 150},
        _EXAMPLE_OPTIONS | {"vary": {"g": "percent_old"}},
        {"Do": 0.55, "Dn": 0.4, "g[25]": 0.25, "g[50]": 0.5, "g[75]": 0.75},
    ),
)

PAIR_CLUSTERING = _build_library_tree(
    PAIR_CLUSTERING_EQUATIONS,
    {
        "c": "Probability that a pair is stored as a cluster",
        "r": "Probability that a cluster is retrieved",
        "u": "Probability that a word outside a cluster is recalled",
    },
    name="pair-clustering",
    title="Pair clustering",
    summary="A pair is recalled together (E1), apart (E2), in half (E3) or not (E4); a singleton is (F1) or not (F2).",
    source="Batchelder & Riefer (1986), British Journal of Mathematical and Statistical Psychology, 39, 129–149",
    example=ModelExample(
        "Storage and retrieval",
        "Free recall of 400 related pairs and 200 single words separates cluster storage from retrieval.",
        lambda rng: {"category": ["E1", "E2", "E3", "E4", "F1", "F2"], "count": 100},
        _EXAMPLE_OPTIONS,
        {"c": 0.45, "r": 0.6, "u": 0.4},
    ),
)
