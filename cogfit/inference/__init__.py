"""Inference at an optimum: identifiability, covariance, intervals and loss surfaces, each as a frozen record."""
