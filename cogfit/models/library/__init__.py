"""The built-in models. Each is listed in `cogfit.models.MODELS`."""
