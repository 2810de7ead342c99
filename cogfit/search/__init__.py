"""Global search: the search policy, starting points, multistart descent and refinement of the best optimum."""
