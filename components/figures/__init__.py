"""Build Plotly figures, as plain dictionaries, from results. The statistics in them are computed in `cogfit`."""
