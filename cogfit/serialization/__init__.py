"""Saving and repeating analyses: the `.cogfit` file format and exported scripts."""
