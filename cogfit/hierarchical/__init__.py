"""Hierarchical (mixed-effects) estimation by marginal maximum likelihood."""
