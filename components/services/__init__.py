"""Cached calls to the core pipeline, and the dataset store."""
