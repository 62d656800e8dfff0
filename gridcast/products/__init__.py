"""Maps, plots and the bulletin. They draw results and compute none."""
