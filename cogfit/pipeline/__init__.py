"""The staged pipeline that Python, the command line and the page all call. `stages.Pipeline` is its core."""
