"""The registry of named optimizers. `auto`, in `cogfit.search`, is built from them."""

from typing import Any

from .annealing import SimulatedAnnealing
from .base import Optimizer
from .bfgs import Bfgs
from .genetic import GeneticAlgorithm
from .grid import GridSearch
from .levenberg_marquardt import LevenbergMarquardt
from .nelder_mead import NelderMead
from .newton import GaussNewton, Newton
from .scipy_methods import DifferentialEvolution, LimitedMemoryBfgs, Slsqp
from .steepest_descent import SteepestDescent

OPTIMIZERS: dict[str, Optimizer[Any]] = {
    optimizer.name: optimizer
    for optimizer in (
        GridSearch(),
        SteepestDescent(),
        Newton(rule="line-search"),
        Bfgs(),
        GaussNewton(rule="line-search"),
        LevenbergMarquardt(),
        NelderMead(),
        SimulatedAnnealing(),
        GeneticAlgorithm(),
        LimitedMemoryBfgs(),
        Slsqp(),
        DifferentialEvolution(),
    )
}
