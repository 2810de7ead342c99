"""Model suggestions for a table, with the columns that each model would use."""
