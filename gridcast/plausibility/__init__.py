"""Telling weather from broken data, by each series' own history."""
