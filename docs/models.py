"""Generate docs/models.md from the model registry: python -m docs.models"""

from collections.abc import Sequence
from math import inf
from pathlib import Path

from cogfit.models import MODELS
from cogfit.models.definition import Input, Model, Parameter

OUTPUT_PATH = Path(__file__).with_suffix(".md")
INTRODUCTION = """# Models

<!-- Written by `python -m docs.models` from the models' declarations. Edit those, not this page. -->

Give a model's name to `cogfit.fit` or `--model`, or pick it in the page, where each has a simulated sample.
`y` and `x` are options of their own, and other inputs go in `columns`. An input that is not named is read from a
column of the same name. A parameter marked fixed keeps that value until it is named in `free`, `fix` or `vary`.
To fit your own function, see [One's own model](own-models.md). To extend the library, see
[Adding a built-in model](#adding-a-built-in-model).
"""
CONTRIBUTING = """## Adding a built-in model

1. Define a `Model` in a module of `cogfit/models/library/`. `POWER` in `forgetting.py` is a short example.
2. Add one line for it to `MODELS` in `cogfit/models/__init__.py`, importing the module if it is new.
3. Run `python -m docs.models` to regenerate this page.

The model picker, the simulated sample and the contract tests are derived from `MODELS`.

| Part of `Model` | Holds |
| --- | --- |
| `inputs`, `parameters`, `predict` | The equation in NumPy, through which dual numbers give exact derivatives |
| `density`, `categories` | Set if `predict` returns a log density or category probabilities instead of a mean |
| `documentation` | Title, summary, LaTeX equation, citation, family and the simulated example |
| `search_hints` | The sampler of starting values, the linear parameters and the initial search effort |
| `plot_hints` | Optional: the plot type, a marked quantity or a derived axis |
"""
DEPENDENCE_NOTES = {
    "row": "",
    "design": "Each prediction depends on the other conditions, so leaving rows out changes the rest.",
    "history": "Each trial depends on those before it in the file, so rows are never pooled or resampled.",
}


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Format a Markdown table, escaping the vertical bars in its cells."""
    lines = []
    for row in (header, ["---"] * len(header), *rows):
        cells = [cell.replace("|", r"\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def describe_input(model_input: Input) -> str:
    """Describe what `model_input` holds, and which values are valid."""
    notes = [model_input.label, model_input.description]
    if model_input.requirement:
        notes.append(f"It {model_input.requirement}")
    if model_input.kind == "flag" and not model_input.description:
        notes.append("0 or 1")
    if model_input.compute_default is not None:
        notes.append("Optional")
    if model_input.is_multi_column:
        notes.append("Several columns: `a, b` or `name*`")
    return ". ".join(note.rstrip(".") for note in notes if note)


def format_range(parameter: Parameter) -> str:
    """Format the bounds of `parameter`, and its fixed value if it has one."""
    lower, upper = parameter.lower, parameter.upper
    if upper == inf:
        bounds = "any" if lower == -inf else f"≥ {lower:g}"
    else:
        bounds = f"≤ {upper:g}" if lower == -inf else f"{lower:g} to {upper:g}"
    return bounds if parameter.fixed is None else f"{bounds}; fixed at {parameter.fixed:g}"


def format_model_section(model: Model) -> str:
    """Format the Markdown section that documents `model`."""
    documentation = model.documentation
    inputs = (model.response, *model.inputs)
    input_rows = [[f"`{model_input.name}`", describe_input(model_input)] for model_input in inputs]
    parameter_rows = [
        [f"`{parameter.name}`", parameter.description, format_range(parameter)] for parameter in model.parameters
    ]
    blocks = [
        f"### {model.name}",
        f"**{documentation.title}.** {documentation.summary} {DEPENDENCE_NOTES[model.depends_on]}".strip(),
        f"```math\n{documentation.equation}\n```",
        format_table(["Input", "Holds"], input_rows),
        format_table(["Parameter", "Meaning", "Range"], parameter_rows),
    ]
    if model.derived_quantities:
        quantities = ", ".join(f"`{name} = {expression}`" for name, expression in model.derived_quantities.items())
        blocks.append(f"Also reported: {quantities}.")
    blocks.append(f"Source: {documentation.source}.")
    return "\n\n".join(blocks)


def build_reference() -> str:
    """Build the text of docs/models.md, with the families in order of their first appearance in the registry."""
    models_by_family: dict[str, list[Model]] = {}
    for model in MODELS.values():
        models_by_family.setdefault(model.documentation.family, []).append(model)
    contents_rows, sections = [], []
    for family, models in models_by_family.items():
        contents_rows.append([family, ", ".join(f"[{model.name}](#{model.name})" for model in models)])
        sections += [f"## {family}", *map(format_model_section, models)]
    blocks = [INTRODUCTION.strip(), format_table(["Family", "Models"], contents_rows), *sections, CONTRIBUTING.strip()]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(build_reference(), "utf-8")
