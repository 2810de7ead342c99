"""The call that gave a simulation's result, by which it can be saved and repeated."""

from dataclasses import dataclass
from typing import Any

from ..problem.builder import PreparedProblem


@dataclass(frozen=True)
class SimulationCall:
    """A call of `cogfit.simulate`, `cogfit.recover` or `cogfit.predictive_check`.

    Attributes:
        function: The name of the function.
        problems: Each model's problem on the data, by label.
        arguments: The keyword arguments that a spec does not hold.
        has_responses: False if the problems are on a design, with placeholder responses.
    """

    function: str
    problems: dict[str, PreparedProblem]
    arguments: dict[str, Any]
    has_responses: bool = True
