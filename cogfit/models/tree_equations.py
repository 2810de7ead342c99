"""Multinomial processing trees from .eqn equations: one line per branch, with its tree, category and probability."""

import re
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..expressions.parser import parse_expression
from ..expressions.tree import Call, Node, Text, collect_names, evaluate_expression, walk_nodes
from ..expressions.typeset import format_latex
from ..numerics.arrays import FloatArray
from .definition import Categories, Input, Model, ModelDocumentation, Parameter, PlotHints, SearchHints
from .start_sampler import StartSampler

_MAX_BYTES = 200_000
_MAX_BRANCHES = 2000
_MAX_PARAMETERS = 60
_MAX_TYPESET_ROWS = 6
_MAX_TYPESET_BRANCHES = 3
# Allows for the rounding of constants such as 0.3333.
_PROBABILITY_SUM_TOLERANCE = 2e-4
_BRANCH_PATTERN = re.compile(r"([\w.-]*\w)[\s;,]++([\w.+-]*\w[+-]?)[\s;,]++([\w(.][^;,]*+)[\s;,]*")
_ALLOWED_OPERATIONS = ("+", "-", "*", "/", "^")
_EXAMPLE_LINE = "old hit (1-D)*g"
_TITLE_PREFIX = "#: "

_BranchesByCategory = dict[str, list[Node]]


@dataclass(frozen=True)
class _Branch:
    """One line of the equations."""

    tree: str
    category: str
    probability: Node


def is_tree_equations(text: str) -> bool:
    """Return whether `text` is tree equations. No formula starts with a comment or has two lines in branch format."""
    if text.lstrip().startswith("#"):
        return True
    return sum(bool(_BRANCH_PATTERN.fullmatch(line)) for _, line in _split_lines(text)) > 1


def resolve_tree_file(model: Any) -> Any:
    """Return the equations if `model` is the path of an .eqn file, and otherwise `model` unchanged.

    This reads the file system, so call it only for a user who may name paths.

    Raises:
        InputError: If the file cannot be read or is too large.
    """
    if not isinstance(model, PathLike) and not (isinstance(model, str) and re.fullmatch(r"(?i).+\.eqn\s*", model)):
        return model
    path = Path(model.strip() if isinstance(model, str) else model).expanduser()
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"The tree's file {path} cannot be read: {error.strerror}.", "model") from None
    if len(content) > _MAX_BYTES:
        raise InputError(f"{path.name} is over the limit of {_MAX_BYTES // 1000} kB for a tree.", "model")
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode("cp1252", "replace")
    return add_tree_title(path.name, text)


def add_tree_title(name: str, text: str) -> str:
    """Prefix the equations `text` with the model's `name`. Line numbers in messages do not count that line."""
    return f"{_TITLE_PREFIX}{name}\n{text}"


@lru_cache(maxsize=16)
def build_tree_model(text: str) -> Model:
    """Build a multinomial processing tree model from the equations `text`, which may have a title line.

    Raises:
        InputError: If a line is malformed, a limit is exceeded, a name is ambiguous, or a tree's branch probabilities
            do not sum to 1.
    """
    model_name = "processing tree"
    if text.startswith(_TITLE_PREFIX):
        model_name, _, text = text.removeprefix(_TITLE_PREFIX).partition("\n")
    branches = _parse_branches(text)
    trees: dict[str, _BranchesByCategory] = {}
    categories: _BranchesByCategory = {}
    for branch in branches:
        trees.setdefault(branch.tree, {}).setdefault(branch.category, []).append(branch.probability)
    for tree in trees.values():
        categories |= tree
    parameter_names = list(dict.fromkeys(name for branch in branches for name in collect_names(branch.probability)))
    if "category" in parameter_names:
        raise InputError('The equations cannot have a parameter called "category".', "model")
    if len(parameter_names) > _MAX_PARAMETERS:
        raise InputError(f"The equations cannot have over {_MAX_PARAMETERS} parameters.", "model")
    _validate_spelling(trees)
    _validate_trees(trees, parameter_names)
    tree_sizes = np.array([len(tree) for tree in trees.values()])
    first_codes = np.repeat(np.cumsum(tree_sizes) - tree_sizes, tree_sizes)
    category_counts = np.repeat(tree_sizes, tree_sizes)

    def predict(category: FloatArray, **parameters: Any) -> Any:
        """Compute the probability of each cell's `category` within its tree."""
        return sum(
            _sum_branches(category_branches, parameters) * (1.0 * (category == code))
            for code, category_branches in enumerate(categories.values())
        )

    def get_category_range(category: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the first category code and the category count of the tree that contains each `category`."""
        codes = category.astype(int)
        return first_codes[codes], category_counts[codes]

    def sample_starts(sampler: StartSampler) -> dict[str, Any]:
        """Draw probabilities away from the bounds."""
        return {name: sampler.draw_uniform(0.1, 0.9) for name in parameter_names}

    tree_count_text = f"{len(trees)} trees" if len(trees) > 1 else "1 tree"
    return Model(
        name=model_name,
        inputs=(
            Input("category", "Category", ("category", "outcome", "response"), kind="label", choices=tuple(categories)),
        ),
        parameters=tuple(Parameter(name, "The probability of a step in the tree", 0, 1) for name in parameter_names),
        predict=predict,
        categories=Categories("category", get_category_range),
        response=Input("y", "Count", ("count", "frequency", "freq", "n", "value")),
        documentation=ModelDocumentation(
            title=model_name,
            summary=f"{tree_count_text}, {len(categories)} categories, {len(parameter_names)} parameters.",
            equation=_format_latex(categories),
            source="Riefer & Batchelder (1988), Psychological Review, 95, 318–339",
            family="Processing trees",
        ),
        search_hints=SearchHints(sample_starts=sample_starts),
        plot_hints=PlotHints(plot_type="observed", is_continuous=False),
    )


def _split_lines(text: str) -> list[tuple[int, str]]:
    """Return the non-empty lines of `text` with their one-based numbers, without comments and quotation marks."""
    lines = [line.partition("#")[0].replace('"', "").strip(" \t\ufeff\xa0\x1a") for line in text.splitlines()]
    return [(line_number, line) for line_number, line in enumerate(lines, 1) if line]


def _parse_branches(text: str) -> list[_Branch]:
    """Parse every branch of the equations `text`, skipping a header line."""
    lines = _split_lines(text)
    if len(lines) > _MAX_BRANCHES or len(text) > _MAX_BYTES:
        raise InputError(f"A tree can have at most {_MAX_BRANCHES:,} branches, in {_MAX_BYTES // 1000} kB.", "model")
    tree_names = [re.split(r"[\s;,]", line)[0] for _, line in lines]
    # By convention the first line is a count or a title. It is a branch only if its tree has others, and needs it.
    if lines and (
        tree_names[0] not in tree_names[1:]
        or not _BRANCH_PATTERN.fullmatch(lines[0][1])
        or _is_complete_tree([line for line, name in zip(lines, tree_names, strict=True) if name == tree_names[0]][1:])
    ):
        lines = lines[1:]
    if not lines:
        raise InputError(
            f'Give a line for each branch: its tree, category and probability, as in "{_EXAMPLE_LINE}".', "model"
        )
    return [_parse_branch(line_number, line) for line_number, line in lines]


def _is_complete_tree(lines: list[tuple[int, str]]) -> bool:
    """Return whether the numbered `lines` are valid branches whose probabilities sum to 1."""
    try:
        probabilities = [_parse_branch(line_number, line).probability for line_number, line in lines]
        parameter_names = list(dict.fromkeys(name for node in probabilities for name in collect_names(node)))
        _validate_trees({"tree": {"category": probabilities}}, parameter_names)
    except InputError:
        return False
    return True


def _parse_branch(line_number: int, line: str) -> _Branch:
    """Parse one `line`, citing `line_number` in any error."""
    location = f'Line {line_number} of the equations, "{line[:60]}"'
    match = _BRANCH_PATTERN.fullmatch(line)
    if not match:
        raise InputError(f'{location}, needs a tree, a category and a probability, as in "{_EXAMPLE_LINE}".', "model")
    tree, category, expression = match.groups()
    try:
        probability = parse_expression(expression, "model")
    except InputError as error:
        raise InputError(f"{location}: {error}", "model") from None
    for node in walk_nodes(probability):
        if isinstance(node, Text) or (isinstance(node, Call) and node.operation not in _ALLOWED_OPERATIONS):
            operations = " ".join(_ALLOWED_OPERATIONS)
            raise InputError(f"{location}, may hold only parameters, numbers, brackets and {operations}.", "model")
    return _Branch(tree, category, probability)


def _sum_branches(branches: list[Node], parameters: dict[str, Any]) -> Any:
    """Compute a category's probability as the sum of its `branches`."""
    return sum(evaluate_expression(branch, parameters) for branch in branches)


def _validate_spelling(trees: dict[str, _BranchesByCategory]) -> None:
    """Reject two tree names, or two of a tree's categories, that are over two characters and differ only in case."""
    for labels in (list(trees), *map(list, trees.values())):
        spellings: dict[str, str] = {}
        for label in labels:
            first_spelling = spellings.setdefault(label.casefold(), label)
            if len(label) > 2 and first_spelling != label:
                raise InputError(
                    f'The equations have both "{first_spelling}" and "{label}". Spell each name one way.', "model"
                )


@np.errstate(all="ignore")
def _validate_trees(trees: dict[str, _BranchesByCategory], parameter_names: list[str]) -> None:
    """Reject a category that is in two trees, and a tree whose probabilities do not sum to 1 at random parameters."""
    random_values = np.random.default_rng(0).random((len(parameter_names), 16))
    parameters = dict(zip(parameter_names, random_values, strict=True))
    tree_by_category: dict[str, str] = {}
    for tree, categories in trees.items():
        for category in categories:
            if tree_by_category.setdefault(category, tree) != tree:
                raise InputError(
                    f'The category "{category}" is in both "{tree_by_category[category]}" and "{tree}". Give each '
                    "tree's categories names of their own.",
                    "model",
                )
        total = np.ravel(sum(_sum_branches(branches, parameters) for branches in categories.values()))
        if not np.all(np.abs(total - 1) < _PROBABILITY_SUM_TOLERANCE):
            raise InputError(
                f'The branches of the tree "{tree}" do not sum to 1: at some values of the parameters they sum to '
                f"{total[np.abs(total - 1).argmax()]:.4g}. Look for a missing branch, or a missing (1 - …).",
                "model",
            )


def _format_latex(categories: _BranchesByCategory) -> str:
    """Typeset one equation for each category, abbreviating long sums and long lists."""
    rows = []
    for category, branches in categories.items():
        terms = [format_latex(branch) for branch in branches[:_MAX_TYPESET_BRANCHES]]
        if len(branches) > _MAX_TYPESET_BRANCHES:
            terms.append(r"\dots")
        rows.append(f"{format_latex(Text(category))} &= {' + '.join(terms)}")
    if len(rows) > _MAX_TYPESET_ROWS:
        rows = [*rows[: _MAX_TYPESET_ROWS - 2], r"&\;\;\vdots"]
    return r"\begin{aligned}" + r" \\ ".join(rows).replace(r"\cdot", r"\,") + r"\end{aligned}"
