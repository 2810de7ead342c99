"""Parameter configuration: bounds, fixed values, priors, constraints and the mapping from coefficients."""
