"""Custom models: a Python function with a `cogfit.model` declaration."""
