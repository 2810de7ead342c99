"""The public functions. Each builds a spec, calls the pipeline and wraps its record in a result facade."""
