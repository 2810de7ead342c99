"""Several models on the same rows: information criteria, cross-validation and likelihood-ratio tests."""
