"""Choosing a few predictors for each cell."""
