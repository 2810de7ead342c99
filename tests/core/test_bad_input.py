"""Each InputError names its cause, and the option beside which a form should display it."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest

import cogfit

CASES = [
    ({"model": "retension"}, "model", 'Did you mean "retention"'),
    ({"model": "y ~ a*(x"}, "model", 'closing ")"'),
    ({"model": "y ~ a*log(x)"}, "model", "row 0, where x is 0"),
    ({"model": "y ~ a*x", "y": "n"}, "y", "only one of them"),
    ({"objectve": "sse"}, "model", 'Did you mean "objective"'),
    ({"objective": "chi"}, "objective", "mle, sse, wsse"),
    ({"objective": "wsse", "n": None, "y": "y / 120"}, "objective", "needs a variance"),
    ({"optimizer": "nelder-meed"}, "optimizer", '"nelder-mead"'),
    ({"noise": "binomial", "n": None}, "n", "needs the number of trials"),
    ({"x": "dealy"}, "x", 'Did you mean "delay"'),
    ({"x": "task"}, "x", 'row 0: the column "task" holds "old"'),
    ({"x": "x - 3", "model": "power"}, "x", "x - 3 is -3, but the delay must be greater than −1"),
    ({"model": "simple-serial"}, "x", "if positions start at 0, add 1"),
    ({"y": "typed"}, "y", 'row 2: the column "typed" holds "7l"'),
    ({"y": "blank"}, "y", "blank is empty in every row"),
    ({"y": "y / x"}, "y", "row 0: y / x is undefined"),
    ({"y": "y - 50"}, "y", "row 5: y - 50 is -8, but a count cannot be negative"),
    ({"n": 80}, "y", "row 3: y is 96, more than its 80 trials"),
    ({"n": 120.5}, "n", "120.5, but it must be a positive whole number"),
    ({"y": "x > 2"}, "y", "one success or all"),
    ({"where": "x > 20"}, "where", "x runs from 0 to 11"),
    ({"where": 'task == "odl"'}, "where", "task holds old, new"),
    ({"where": "task == old"}, "where", 'quotation marks: task == "old"'),
    ({"where": "x"}, "where", "true or false"),
    ({"where": "x == 0"}, "model", "1 distinct condition cannot determine 2"),
    ({"by": "blank"}, "by", "blank is empty in every row"),
    ({"x": "timed"}, "x", "put their unit in the column's name"),
    ({"by": "taks"}, "by", 'Did you mean "task"'),
    ({"fix": {"gama": 1}}, "fix", 'Did you mean "gamma"'),
    ({"fix": {"gamma": 2}}, "fix", "outside its bounds of 0 to 1"),
    ({"start": {"r": "2,5"}}, "start", "decimals with a point"),
    ({"bounds": {"r": [3, 1]}}, "bounds", "above its upper bound"),
    ({"sd": "x", "n": None}, "sd", "row 0: the SD is 0"),
    ({"covariance": np.eye(4), "n": None}, "covariance", "needs 6 × 6"),
    ({"covariance": np.ones((6, 6)), "n": None}, "covariance", "not positive definite"),
    ({"model": "ex-gaussian"}, "noise", "has its own density"),
    ({"data": [1, 2]}, "data", "path or a pandas DataFrame"),
    ({"data": Path("no such folder", "study.csv")}, "data", "There is no file"),
]


@pytest.mark.parametrize(("changes", "option", "message"), CASES, ids=[case[2] for case in CASES])
def test_invalid_input_error_names_cause_and_option(
    count_data: pd.DataFrame, changes: dict[str, Any], option: str, message: str
) -> None:
    frame = count_data.assign(
        delay=count_data.x, task=["old", "new"] * 3, typed=[76, 55, "7l", 96, 58, 42], blank=np.nan
    )
    frame["timed"] = [f"{x} ms" for x in count_data.x]
    with pytest.raises(ValueError, match=re.escape(message)) as error_info:
        cogfit.fit(**{"data": frame, "model": "retention", "n": "n"} | changes)
    assert isinstance(error_info.value, cogfit.InputError)
    assert error_info.value.option == option
