"""Simulated experiments: new data, parameter and model recovery, and predictive checks."""
