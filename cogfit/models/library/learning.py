"""All-or-none and incremental learning, which predict the same mean learning curve."""

from typing import Any

import numpy as np

from ...numerics.arrays import BoolArray, FloatArray
from ...numerics.derivatives import shift_last_axis, solve_linear_recurrence
from ..definition import Density, Input, Model, ModelDocumentation, ModelExample, Parameter, PlotHints, SearchHints
from ..start_sampler import StartSampler
from .forgetting import FAMILY_NAME
from .trial_sequences import TrialSequences

_TRIAL = Input(
    "x",
    "Trial number",
    ("trial", "presentation", "repetition", "attempt", "block", "session"),
    lambda x, **_: x >= 1,
    "must be at least 1; if trials start at 0, add 1",
)
_GUESS_RATE = Parameter("guess", "Probability of a correct answer before any learning", 0, 1)


def _predict_incremental(x: Any, *, rate: Any, guess: Any, asymptote: Any) -> Any:
    """Compute the linear-operator learning curve at trial `x`."""
    return asymptote - (asymptote - guess) * (1 - rate) ** (x - 1)


def _compute_transitions(sequences: TrialSequences, x: FloatArray, rate: Any) -> tuple[BoolArray, Any]:
    """Return, in sorted order, whether each trial continues a sequence, and P(no learning since the item's last)."""
    trial = sequences.sort(x)
    is_continuation = ~sequences.is_start & (trial > shift_last_axis(trial))
    elapsed_trials = trial - np.where(is_continuation, shift_last_axis(trial), 1.0)
    return is_continuation, (1 - sequences.sort(rate)) ** elapsed_trials


def _compute_error_probability(
    y: FloatArray, x: FloatArray, item: FloatArray, *, rate: Any, guess: Any, **_: Any
) -> Any:
    """Compute P(error | earlier answers) by the forward algorithm of the two-state Markov model.

    An error shows that the item was unlearned, so the recursion covers only the run of correct answers since then.
    """
    sequences = TrialSequences.from_labels(item)
    is_continuation, p_stay_unlearned = _compute_transitions(sequences, x, rate)
    follows_correct = is_continuation & (shift_last_axis(sequences.sort(y)) == 1)
    # Adding zeros broadcasts the guess rate along the trial axis, so that it can be shifted.
    previous_guess = shift_last_axis(follows_correct * 0.0 + sequences.sort(guess))
    unlearned = solve_linear_recurrence(
        follows_correct * previous_guess * p_stay_unlearned, ~follows_correct * p_stay_unlearned
    )
    newly_learned = np.where(follows_correct, shift_last_axis(unlearned) * previous_guess, 1.0) * (1 - p_stay_unlearned)
    learned = solve_linear_recurrence(1.0 * follows_correct, newly_learned)
    return (1 - guess) * sequences.unsort(unlearned / (unlearned + learned))


def _compute_log_probability(y: FloatArray, **arguments: Any) -> Any:
    """Compute the all-or-none log probability of each answer `y`, which is 1 if correct and 0 otherwise."""
    return np.log(y + (1 - 2 * y) * _compute_error_probability(y, **arguments))


def _compute_choice_probabilities(y: FloatArray, **arguments: Any) -> list[Any]:
    """Return the all-or-none probabilities of an error and of a correct answer."""
    p_error = _compute_error_probability(y, **arguments)
    return [p_error, 1 - p_error]


def _sample_responses(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    x: FloatArray,
    item: FloatArray,
    *,
    rate: Any,
    guess: Any,
    **_: Any,
) -> FloatArray:
    """Simulate all-or-none answers: correct from the first learning event on, and guessed before it."""
    sequences = TrialSequences.from_labels(item)
    is_continuation, p_stay_unlearned = _compute_transitions(sequences, x, rate)
    learning_event_count = solve_linear_recurrence(1.0 * is_continuation, 1.0 * (rng.random(shape) >= p_stay_unlearned))
    return 1.0 * ((sequences.unsort(learning_event_count) > 0) | (rng.random(shape) < guess))


def _sample_starts(sampler: StartSampler) -> dict[str, Any]:
    """Draw starts for both models, with a learning rate scaled to the trial numbers."""
    rate = -np.expm1(-sampler.draw_log_uniform(0.1, 5) / sampler.draw_scale(sampler.observations.inputs["x"]))
    return {"rate": rate, "guess": sampler.draw_uniform(0.05, 0.8), "asymptote": sampler.draw_uniform(0.7, 0.99)}


def _build_example_columns(rng: np.random.Generator) -> dict[str, Any]:
    """Build the columns for 60 items on each of 12 trials."""
    return {"trial": np.repeat(np.arange(1, 13), 60), "item": np.tile(np.arange(1, 61), 12), "correct": np.zeros(720)}


ALL_OR_NONE = Model(
    name="all-or-none",
    inputs=(
        _TRIAL,
        Input(
            "item",
            "Item",
            ("item", "pair", "word", "problem"),
            compute_default=lambda **_: 0.0,
            kind="label",
            description=(
                "Identifies interleaved items. An item is also reset wherever its trial number does not increase"
            ),
        ),
    ),
    parameters=(Parameter("rate", "Probability that an unlearned item is learned on one trial", 0, 1), _GUESS_RATE),
    predict=_compute_log_probability,
    density=Density(None, _sample_responses, compute_choice_probabilities=_compute_choice_probabilities),
    response=Input("y", "Correct", ("correct", "accuracy", "acc", "recalled"), kind="flag"),
    depends_on="history",
    documentation=ModelDocumentation(
        title="All-or-none learning",
        summary="Responses to an item are guesses until, on one trial, it is learned permanently. "
        "It needs one row per trial, since only the response sequences distinguish it from incremental learning.",
        equation=r"P(\text{learned after a trial}) = \mathit{rate},\quad"
        r" P(\text{correct}) = \begin{cases}\mathit{guess} & \text{unlearned}\\ 1 & \text{learned}\end{cases}",
        source="Bower (1961), Psychometrika, 26, 255–280",
        family=FAMILY_NAME,
        example=ModelExample(
            "Paired associates (all-or-none)",
            "Sixty simulated word pairs over twelve trials. Each jumps from guessing to perfect, "
            "yet the mean is smooth.",
            _build_example_columns,
            {"y": "correct", "x": "trial", "columns": {"item": "item"}},
            {"rate": 0.22, "guess": 0.3},
        ),
    ),
    search_hints=SearchHints(sample_starts=_sample_starts),
    plot_hints=PlotHints(plot_type="trials"),
)

INCREMENTAL = Model(
    name="incremental",
    inputs=(_TRIAL,),
    parameters=(
        Parameter("rate", "Share of the remaining gap that one trial closes", 0, 1),
        _GUESS_RATE,
        Parameter("asymptote", "Probability of a correct answer after unlimited practice", 0, 1, fixed=1.0),
    ),
    predict=_predict_incremental,
    predicts_probability=True,
    documentation=ModelDocumentation(
        title="Incremental learning",
        summary="Each trial closes a constant proportion of the gap between performance and its asymptote.",
        equation=r"P(x) = \mathit{asymptote} - G\,(1 - \mathit{rate})^{x - 1},"
        r"\quad G = \mathit{asymptote} - \mathit{guess}",
        source="Bush & Mosteller (1955), Stochastic Models for Learning",
        family=FAMILY_NAME,
        example=ModelExample(
            "Paired associates (incremental)",
            "Sixty simulated word pairs over twelve trials, each growing a little stronger on every trial.",
            _build_example_columns,
            {"y": "correct", "x": "trial"},
            {"rate": 0.22, "guess": 0.3},
        ),
    ),
    search_hints=SearchHints(sample_starts=_sample_starts),
)
