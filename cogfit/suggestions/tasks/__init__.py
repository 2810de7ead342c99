"""Recognition of experimental tasks. Each finder returns a model's options, or None if the task does not match."""
