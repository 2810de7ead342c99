"""The gallery: each sample is a file and the settings that show it best."""

from dataclasses import dataclass
from typing import Any

from cogfit.lazy import cached_property
from cogfit.models import MODELS
from cogfit.models.definition import Model
from cogfit.simulation.examples import simulate_example

from .. import directories


@dataclass(frozen=True)
class Sample:
    """One entry of the gallery.

    Attributes:
        title: The name on its card.
        description: The text on its card.
        file: The file's name in the sample directory, or the name to give simulated data.
        settings: The settings with which it opens.
        group: The heading under which it is listed.
        model: The model that simulates its data, if it has no file.
    """

    title: str
    description: str
    file: str
    settings: dict[str, Any]
    group: str = "Experiments"
    model: Model | None = None

    @cached_property
    def content(self) -> bytes:
        """The bytes of the data file."""
        if self.model is None:
            return (directories.SAMPLE_DATA_DIRECTORY / self.file).read_bytes()
        return simulate_example(self.model).to_csv(index=False, lineterminator="\n").encode()


def get_example_key(model: Model) -> str:
    """Return the key in `SAMPLES` of the data simulated from `model`."""
    return f"example-{model.name}"


def _build_example_sample(model: Model) -> Sample:
    """Build the sample of data simulated from `model`, which must have an example."""
    assert model.documentation.example is not None
    options, file = dict(model.documentation.example.options), f"simulated_{model.name.replace('-', '_')}.csv"
    fix = dict.fromkeys(options.pop("free", ()), "") | options.get("fix", {})
    settings = options | {"model": model.name, "fix": fix}
    return Sample(
        f"Simulated: {model.documentation.example.title}",
        model.documentation.example.description,
        file,
        settings,
        model.documentation.family,
        model,
    )


_HARD_LANDSCAPES = "Hard landscapes, to try the optimizers on"
_RETENTION_SETTINGS = {"model": "retention", "x": "delay_weeks", "y": "proportion_correct", "n": "trials"}

SAMPLES = {
    "retention": Sample(
        "Retention over ten weeks",
        "The worked example of Busemeyer and Diederich's chapter 3 (Table 3.1): one fictitious participant.",
        "retention.csv",
        _RETENTION_SETTINGS | {"start": {"gamma": "0.8", "r": "4"}},
    ),
    "two-groups": Sample(
        "Amnesic and control groups",
        "The chapter's whole experiment, simulated from its stated parameters. "
        "The Participants tab fits all participants and compares the groups.",
        "simulated_two_groups.csv",
        _RETENTION_SETTINGS | {"y": "correct", "where": 'group == "amnesic"'},
    ),
    "murdock": Sample(
        "Murdock (1961)",
        "Recall after a few seconds of distraction. Does the exponential or the power law fit better?",
        "murdock_1961.csv",
        {"model": "exponential", "x": "delay_seconds", "y": "proportion_recalled", "n": "trials"},
    ),
    "ebbinghaus": Sample(
        "Ebbinghaus (1885)",
        "The first forgetting curve: savings in relearning, from 19 minutes to 31 days.",
        "ebbinghaus_1885.csv",
        {"model": "power", "x": "delay_minutes", "y": "savings"},
    ),
    "reaction-times": Sample(
        "Reaction times",
        "400 simulated trials. The ex-Gaussian predicts their whole distribution, with three parameters.",
        "simulated_reaction_times.csv",
        {"model": "ex-gaussian", "y": "rt_ms"},
    ),
    "serial-recall": Sample(
        "Serial recall",
        "Simulated lists of eight items. SIMPLE has one free parameter, so its landscape is a curve.",
        "simulated_serial_recall.csv",
        {"model": "simple-serial", "x": "position", "y": "correct", "n": "trials", "fix": {"recall_time": "0.25"}},
    ),
    "too-many-parameters": Sample(
        "Too many parameters",
        "The chapter's retention model before it is simplified. Three of its four parameters trade off.",
        "retention.csv",
        _RETENTION_SETTINGS | {"model": "formula", "formula": "logistic(b*(rC - rI)*gamma^x)"},
    ),
    "flat-valley": Sample(
        "A flat valley",
        "Simulated vocabulary growth that has hardly begun to level off. Steepest descent crawls along the valley.",
        "simulated_vocabulary.csv",
        {"formula": "top*x/(half + x)", "x": "hours", "y": "words", "optimizer": "steepest-descent"}
        | {"lower": {"top": "0", "half": "0"}, "start": {"top": "150", "half": "22"}},
        _HARD_LANDSCAPES,
    ),
    "local-minima": Sample(
        "Local minima",
        "A simulated rhythm in attention. Each wrong frequency has a local minimum, so the start decides.",
        "simulated_attention_rhythm.csv",
        {"formula": "0.7 + a*sin(2*pi*f*x)", "x": "delay_seconds", "y": "correct", "n": "trials"}
        | {"optimizer": "bfgs", "lower": {"f": "1"}, "upper": {"f": "10"}, "start": {"a": "0.15", "f": "3.6"}},
        _HARD_LANDSCAPES,
    ),
    "kink": Sample(
        "A kink",
        "Simulated times to count dots. The optimum lies on a kink, where the gradient is undefined and Newton stalls.",
        "simulated_counting.csv",
        {"formula": "500 + slope*max(0, x - k)", "x": "dots", "y": "rt_ms", "optimizer": "nelder-mead"}
        | {"start": {"slope": "150", "k": "2.5"}},
        _HARD_LANDSCAPES,
    ),
    "capacity": Sample(
        "An integer capacity",
        "Simulated change detection. Memory holds k items, so each k is tried around a continuous search.",
        "simulated_capacity.csv",
        {"formula": "0.5 + 0.5*a*min(1, k/x)", "x": "set_size", "y": "correct", "n": "trials", "integer": ["k"]}
        | {"lower": {"a": "0", "k": "1"}, "upper": {"a": "1", "k": "8"}},
        _HARD_LANDSCAPES,
    ),
    "constraint": Sample(
        "A constraint",
        "Murdock's data with an asymptote. Recall with no delay, a + c, cannot exceed 1, and that constraint "
        "is active at the optimum.",
        "murdock_1961.csv",
        {"formula": "a*exp(-b*x) + c", "x": "delay_seconds", "y": "proportion_recalled", "n": "trials"}
        | {"constraints": "a + c <= 1", "fix": {"b": "0.15"}, "optimizer": "slsqp", "start": {"a": "0.7", "c": "0.03"}},
        _HARD_LANDSCAPES,
    ),
    "noisy": Sample(
        "A noisy objective",
        "The retention model computed by simulation. Gradient methods fail, and direct search copes.",
        "retention.csv",
        _RETENTION_SETTINGS
        | {"model": "simulated-retention", "optimizer": "nelder-mead", "start": {"gamma": "0.8", "r": "4"}},
        _HARD_LANDSCAPES,
    ),
}
SAMPLES |= {
    get_example_key(model): _build_example_sample(model) for model in MODELS.values() if model.documentation.example
}
