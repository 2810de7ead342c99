"""Construction and batched evaluation of the optimization problem."""
