"""Data preparation: read files, transform and filter rows, and build the padded NumPy arrays that fits use."""
