"""Simulated annealing, with Metropolis acceptance, geometric cooling and Vihola's robust adaptive proposals."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

import numpy as np

from ..numerics.arrays import FloatArray, IndexArray
from ..numerics.keyed_random import RandomKeys, derive_random_key, draw_keyed_normal, draw_keyed_uniform
from ..problem.evaluation import Problem
from .base import InitialMemory, Optimizer, Setting, Shape, State, Status

_ACCEPT, _ACCEPT_UPHILL, _REJECT, _RETURN_TO_BEST = range(4)
# As a fraction of the increase in loss at one SE.
_FINAL_TEMPERATURE = 1e-5
_TARGET_ACCEPTANCE_RATE = 0.3
_ADAPTATION_RATE = 0.9
# The initial proposal SD, as a fraction of the region's width.
_INITIAL_PROPOSAL_SCALE = 0.2
# The loss's spread is the difference between the lower quartile and the minimum of this many random points.
_SPREAD_SAMPLE_SIZE = 12


class AnnealingMemory(TypedDict):
    """The cooling schedule, the proposal distribution, the best point so far, and the last proposal."""

    region_width: FloatArray
    random_key: RandomKeys
    initial_temperature: FloatArray
    proposal_factor: FloatArray
    """(batch, parameters, parameters): a square root of the proposal covariance."""
    iteration: IndexArray
    best_point: FloatArray
    best_loss: FloatArray
    proposal: NotRequired[FloatArray]
    loss_increase: NotRequired[FloatArray]
    acceptance_probability: NotRequired[FloatArray]
    temperature: NotRequired[FloatArray]


@dataclass(frozen=True)
class SimulatedAnnealing(Optimizer[AnnealingMemory]):
    """Simulated annealing. It always makes `most_steps` proposals, and ends at the best point that it visited."""

    name = "annealing"
    title = "Simulated annealing"
    summary = "Proposes random moves, and accepts worse ones less often as it cools. It can escape a local minimum."
    moves = ("accept", "accept uphill", "reject", "return to the best")
    settings = (
        Setting(
            "heat",
            "Initial temperature",
            "As a fraction of the objective's spread over the search region.",
            (1e-6, 100.0),
        ),
        Setting("most_steps", "Proposals", "The temperature falls to nearly zero over this many.", (20, 20_000)),
    )
    uses_gradient = False
    is_global = True

    most_steps: int = 1200
    heat: float = 0.3

    def init_state(self, problem: Problem, start: State[InitialMemory]) -> State[AnnealingMemory]:
        """Set the initial temperature from the spread of the loss over the search region."""
        region, random_key = start.memory["region"], start.memory["random_key"]
        lower, width = region[:, :1], region[:, 1:] - region[:, :1]
        sample = lower + width * draw_keyed_uniform(random_key, _SPREAD_SAMPLE_SIZE, len(problem.names))
        losses = np.sort(problem.compute_loss(sample), axis=1)
        quartile = losses[:, _SPREAD_SAMPLE_SIZE // 4]
        loss_spread = np.abs(
            np.where(np.isfinite(quartile), quartile, start.loss) - np.minimum(losses[:, 0], start.loss)
        )
        memory = AnnealingMemory(
            region_width=np.ptp(region, axis=1),
            random_key=random_key,
            initial_temperature=self.heat * np.maximum(loss_spread, problem.compute_loss_tolerance(start.loss, 1.0)),
            proposal_factor=_INITIAL_PROPOSAL_SCALE * width * np.eye(len(problem.names)),
            iteration=np.zeros(len(losses), np.intp),
            best_point=start.point,
            best_loss=start.loss,
        )
        return start.with_memory(memory, evaluations=_SPREAD_SAMPLE_SIZE)

    def take_step(self, problem: Problem, state: State[AnnealingMemory]) -> State[AnnealingMemory]:
        """Make one proposal, accept or reject it, and adapt the proposal distribution."""
        memory = state.memory
        iteration = memory["iteration"] + 1
        total_cooling = (
            problem.compute_loss_tolerance(memory["best_loss"], _FINAL_TEMPERATURE) / memory["initial_temperature"]
        )
        temperature = memory["initial_temperature"] * total_cooling ** (iteration / self.most_steps)

        key = derive_random_key(memory["random_key"], iteration)
        noise = draw_keyed_normal(key, len(problem.names))
        displacement = (memory["proposal_factor"] @ noise[..., None])[..., 0]
        proposal = problem.clip_to_bounds((state.point + displacement)[:, None])[:, 0]
        proposal_loss = problem.compute_point_loss(proposal)
        loss_increase = proposal_loss - state.loss
        acceptance_probability = np.exp(-np.maximum(loss_increase, 0) / temperature)
        accepted_mask = draw_keyed_uniform(derive_random_key(key, 0)) < acceptance_probability
        best_point = np.where((proposal_loss < memory["best_loss"])[:, None], proposal, memory["best_point"])
        best_loss = np.minimum(proposal_loss, memory["best_loss"])

        # The proposal distribution expands along successful directions and contracts along others, so it acquires the
        # shape of the loss's contours. A proposal that was clipped, or is longer than the region, counts as a failure.
        width = memory["region_width"]
        is_unclipped = np.all((proposal == state.point + displacement) | (width == 0), axis=1)
        is_valid = is_unclipped & np.all(np.abs(displacement) <= width, axis=1)
        acceptance_error = np.nan_to_num(acceptance_probability) * is_valid - _TARGET_ACCEPTANCE_RATE
        expansion = (np.sqrt(1 + _ADAPTATION_RATE * acceptance_error) - 1) / np.sum(noise**2, axis=1)
        rank_one_update = expansion[:, None, None] * displacement[..., None] * noise[:, None]

        new_memory = memory | {
            "proposal_factor": memory["proposal_factor"] + rank_one_update,
            "iteration": iteration,
            "best_point": best_point,
            "best_loss": best_loss,
            "proposal": proposal,
            "loss_increase": loss_increase,
            "acceptance_probability": acceptance_probability,
            "temperature": temperature,
        }
        finished_mask = iteration == self.most_steps
        move_index = np.where(accepted_mask, np.where(loss_increase > 0, _ACCEPT_UPHILL, _ACCEPT), _REJECT)
        return State.build(
            np.where(finished_mask[:, None], best_point, np.where(accepted_mask[:, None], proposal, state.point)),
            np.where(finished_mask, best_loss, np.where(accepted_mask, proposal_loss, state.loss)),
            status=np.where(finished_mask, Status.CONVERGED, Status.RUNNING),
            move_index=np.where(finished_mask, _RETURN_TO_BEST, move_index),
            evaluations=1,
            memory=new_memory,
        )

    def describe_step(self, state: State[AnnealingMemory]) -> str:
        """State the temperature, and the decision on the proposal."""
        increase, probability = state.memory["loss_increase"], state.memory["acceptance_probability"]
        if state.move_index == _ACCEPT:
            decision = f"accept a proposal that is {abs(increase):.3g} better"
        elif state.move_index == _RETURN_TO_BEST:
            decision = "cooling is complete, so return to the best point visited"
        elif state.move_index == _REJECT and not np.isfinite(increase):
            decision = "reject a proposal at which the objective is undefined"
        else:
            verb = "reject" if state.move_index == _REJECT else "accept"
            decision = f"{verb} a proposal that is {increase:.3g} worse (acceptance probability {probability:.0%})"
        return f"temperature {state.memory['temperature']:.3g}: {decision}"

    def build_shapes(self, problem: Problem, previous: State[Any] | None, state: State[AnnealingMemory]) -> list[Shape]:
        """Draw a rejected proposal. An accepted one appears as part of the path."""
        if previous is None or state.move_index != _REJECT:
            return []
        proposal = state.memory["proposal"]
        return [
            Shape("line", np.stack([previous.point, proposal])),
            Shape("rejected", proposal[None], is_persistent=True),
        ]
