"""Array types, automatic differentiation, batched linear algebra and keyed random numbers."""
