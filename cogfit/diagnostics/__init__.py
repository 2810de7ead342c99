"""Fit statistics, residuals and findings."""
