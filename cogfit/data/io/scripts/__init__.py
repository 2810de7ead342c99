"""Standalone scripts that `subprocess_reader` runs. Each converts a file on standard input to plain arrays."""
