"""Quadrature rules for an expectation over independent standard normal variables."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ..numerics.arrays import FloatArray

# The Gauss-Hermite node counts along each axis, from coarse to fine, by the number of dimensions.
_NODE_COUNTS = {1: (5, 15, 41), 2: (3, 7, 13, 25), 3: (3, 5, 9), 4: (3, 5), 5: (3,)}
_MIN_CUBATURE_DIMENSIONS = 4


@dataclass(frozen=True)
class QuadratureRule:
    """Nodes (nodes, dimensions) with weights (nodes,) that sum to 1. `name` describes the rule in results."""

    name: str
    nodes: FloatArray
    weights: FloatArray


def build_quadrature_rules(dimension_count: int) -> list[QuadratureRule]:
    """Return the rules for `dimension_count` random effects, from the cheapest to the most accurate."""
    rules = [_build_gauss_hermite_rule(dimension_count, count) for count in _NODE_COUNTS.get(dimension_count, ())]
    if dimension_count >= _MIN_CUBATURE_DIMENSIONS:
        rules.insert(0, _build_cubature_rule(dimension_count))
    return rules


def _build_gauss_hermite_rule(dimension_count: int, node_count: int) -> QuadratureRule:
    """Return the tensor product of Gauss-Hermite rules with `node_count` nodes each."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(node_count)
    indices = np.array(list(product(range(node_count), repeat=dimension_count)))
    name = f"adaptive Gauss-Hermite quadrature with {node_count} points a dimension"
    return QuadratureRule(name, nodes[indices], np.prod(weights[indices] / weights.sum(), axis=1))


def _build_cubature_rule(dimension_count: int) -> QuadratureRule:
    """Return the spherical-radial cubature rule, with two nodes on each axis. It is exact up to degree 3."""
    nodes = np.sqrt(dimension_count) * np.vstack([np.eye(dimension_count), -np.eye(dimension_count)])
    weights = np.full(len(nodes), 1 / len(nodes))
    return QuadratureRule("a third-order rule, akin to Laplace's approximation", nodes, weights)
