"""The first line of an .eqn file, which may be a title or a branch."""

import pytest

from cogfit.errors import InputError
from cogfit.models.tree_equations import build_tree_model

BRANCHES = "old hit D\nold hit (1-D)*g\nold miss (1-D)*(1-g)\nnew fa g\nnew cr (1-g)\n"


@pytest.mark.parametrize(
    "title", ["", "old high threshold\n", "old and new items, 2026\n", "new model with guessing\n"]
)
def test_title_beginning_with_tree_name_is_skipped(title):
    assert [parameter.name for parameter in build_tree_model(title + BRANCHES).parameters] == ["D", "g"]


def test_incorrect_first_branch_is_not_a_title():
    with pytest.raises(InputError, match="do not sum to 1"):
        build_tree_model(BRANCHES.replace("hit D", "hit d"))
