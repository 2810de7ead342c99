"""The search policy is the only part of the search that depends on the kind of model."""

import re
from pathlib import Path

import cogfit

PACKAGE_DIRECTORY = Path(cogfit.__file__).parent
MODEL_KIND_PATTERN = re.compile(r"\.(model|observation_model)\.\w|isinstance\([\w.]*objective")


def test_only_policy_module_inspects_model_kind():
    paths = [*PACKAGE_DIRECTORY.glob("search/*.py"), *PACKAGE_DIRECTORY.glob("optimizers/*.py")]
    matching_names = [path.name for path in paths if MODEL_KIND_PATTERN.search(path.read_text(encoding="utf-8"))]
    assert matching_names == ["policy.py"]
