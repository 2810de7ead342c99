"""A real-coded genetic algorithm, with tournament selection, blend crossover, mutation and elitism."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np

from ..numerics.arrays import FloatArray, IndexArray
from ..numerics.keyed_random import RandomKeys, derive_random_key, draw_keyed_normal, draw_keyed_uniform
from ..problem.evaluation import Problem
from .base import InitialMemory, Optimizer, Setting, Shape, State, Status

_NEW_BEST, _NO_IMPROVEMENT = range(2)
_ELITE_COUNT = 2
_MAX_STAGNANT_GENERATIONS = 25
# A smaller decrease than this fraction of the increase in loss at one SE counts as stagnation.
_IMPROVEMENT_TOLERANCE = 1e-6
_MAX_DRAWN_POINTS = 200


class GeneticMemory(TypedDict):
    """The population in order of increasing loss, and counts for the stopping rule and the caption."""

    region_width: FloatArray
    random_key: RandomKeys
    points: FloatArray
    """(batch, population, parameters)"""
    losses: FloatArray
    generation: IndexArray
    stagnant_generations: IndexArray
    crossover_count: NotRequired[IndexArray]
    mutation_count: NotRequired[IndexArray]


@dataclass(frozen=True)
class GeneticAlgorithm(Optimizer[GeneticMemory]):
    """A genetic algorithm that stops when its best loss has not improved for many generations."""

    name = "genetic"
    title = "Genetic algorithm"
    summary = "Evolves a population by selection, crossover and mutation. It handles integers and multiple optima."
    moves = ("new best", "generation")
    settings = (
        Setting("population", "Population", "The number of points in each generation.", (8, 2000)),
        Setting(
            "crossover",
            "Crossover",
            "The probability that an offspring blends two parents instead of copying one.",
            (0.0, 1.0),
        ),
        Setting("mutation", "Mutation", "The probability that each parameter of an offspring mutates.", (0.0, 1.0)),
        Setting("most_steps", "Generations", "The maximum number of generations.", (1, 20_000)),
    )
    uses_gradient = False
    is_global = True
    supports_integers = True

    most_steps: int = 300
    population: int = 48
    crossover: float = 0.9
    mutation: float = 0.1

    def init_state(self, problem: Problem, start: State[InitialMemory]) -> State[GeneticMemory]:
        """Build a population from the start and from points drawn uniformly in the search region."""
        region, random_key = start.memory["region"], start.memory["random_key"]
        lower, upper = region[:, :1], region[:, 1:]
        points = lower + (upper - lower) * draw_keyed_uniform(random_key, self.population, len(problem.names))
        points[:, 0] = start.point
        points, losses = _sort_population(*_evaluate_population(problem, points))
        zeros = np.zeros(len(losses), np.intp)
        memory = GeneticMemory(
            region_width=np.ptp(region, axis=1, keepdims=True),
            random_key=random_key,
            points=points,
            losses=losses,
            generation=zeros,
            stagnant_generations=zeros,
        )
        return start.with_memory(memory, evaluations=self.population - 1)

    def take_step(self, problem: Problem, state: State[GeneticMemory]) -> State[GeneticMemory]:
        """Replace all of the population except the elite by offspring."""
        memory = state.memory
        generation = memory["generation"] + 1
        offspring_count, parameter_count = self.population - _ELITE_COUNT, len(problem.names)
        keys = derive_random_key(memory["random_key"], generation, np.arange(7)[:, None])

        # The population is sorted, so the lower of two indices wins a tournament.
        parent_indices = (
            (draw_keyed_uniform(keys[0], 2, offspring_count, 2) * self.population).astype(np.intp).min(axis=-1)
        )
        first_parent = np.take_along_axis(memory["points"], parent_indices[:, 0, :, None], axis=1)
        second_parent = np.take_along_axis(memory["points"], parent_indices[:, 1, :, None], axis=1)
        # Offspring lie near the line through both parents, so that the search can follow correlated parameters.
        line_position = 2.2 * draw_keyed_uniform(keys[1], offspring_count, 1) - 0.6
        blend_weights = line_position + 0.2 * draw_keyed_normal(keys[2], offspring_count, parameter_count)
        crossover_mask = draw_keyed_uniform(keys[3], offspring_count, 1) < self.crossover
        offspring = first_parent + crossover_mask * blend_weights * (second_parent - first_parent)

        # The mutation SD is log-uniform over three decades, and at least 1 for an integer parameter.
        mutation_mask = draw_keyed_uniform(keys[4], offspring_count, parameter_count) < self.mutation
        mutation_sd = 0.3 * memory["region_width"] * 1e-3 ** draw_keyed_uniform(keys[5], offspring_count, 1)
        mutation_sd = np.maximum(mutation_sd, problem.integer_mask)
        offspring = offspring + mutation_mask * mutation_sd * draw_keyed_normal(
            keys[6], offspring_count, parameter_count
        )

        offspring, offspring_losses = _evaluate_population(problem, offspring)
        points, losses = _sort_population(
            np.concatenate([memory["points"][:, :_ELITE_COUNT], offspring], axis=1),
            np.hstack([memory["losses"][:, :_ELITE_COUNT], offspring_losses]),
        )
        has_improved = losses[:, 0] < state.loss - problem.compute_loss_tolerance(state.loss, _IMPROVEMENT_TOLERANCE)
        stagnant_generations = np.where(has_improved, 0, memory["stagnant_generations"] + 1)
        new_memory = memory | {
            "points": points,
            "losses": losses,
            "generation": generation,
            "stagnant_generations": stagnant_generations,
            "crossover_count": crossover_mask.sum(axis=(1, 2)),
            "mutation_count": mutation_mask.any(axis=2).sum(axis=1),
        }
        return State.build(
            points[:, 0],
            losses[:, 0],
            status=np.where(stagnant_generations >= _MAX_STAGNANT_GENERATIONS, Status.CONVERGED, Status.RUNNING),
            move_index=np.where(losses[:, 0] >= state.loss, _NO_IMPROVEMENT, _NEW_BEST),
            evaluations=offspring_count,
            memory=new_memory,
        )

    def describe_step(self, state: State[GeneticMemory]) -> str:
        """Count the crossovers and mutations, and say whether the best point improved."""
        memory = state.memory
        counts = f"{memory['crossover_count']} offspring by crossover and {memory['mutation_count']} mutated"
        progress = "one is the new best" if state.move_index == _NEW_BEST else "none improves on the best"
        return f"generation {memory['generation']}: {counts}; {progress}"

    def build_shapes(self, problem: Problem, previous: State[Any] | None, state: State[GeneticMemory]) -> list[Shape]:
        """Draw the population, or its best members if it is large."""
        return [Shape("points", state.memory["points"][:_MAX_DRAWN_POINTS])]


def _evaluate_population(problem: Problem, points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Round the integer parameters and clip to the bounds. Return those points and their losses."""
    points = problem.clip_to_bounds(np.where(problem.integer_mask, np.round(points), points))
    return points, problem.compute_loss(points)


def _sort_population(points: FloatArray, losses: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Sort each entry's points by increasing loss."""
    order = np.argsort(losses, axis=1, kind="stable")
    return np.take_along_axis(points, order[..., None], axis=1), np.take_along_axis(losses, order, axis=1)
