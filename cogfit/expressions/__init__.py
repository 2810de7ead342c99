"""The expression language of formulas, filters and derived quantities. User text is parsed, and never executed."""
