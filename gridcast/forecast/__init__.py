"""Predictors, selection, learners, calibration, blending and hindcasts."""
