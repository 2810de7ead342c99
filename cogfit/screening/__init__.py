"""Checks of the selected rows against the model, before any fit. Ambiguous data raise a question for the user."""
