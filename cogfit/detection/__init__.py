"""A first guess at which columns play which part, and at a model that suits them."""
