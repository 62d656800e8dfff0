"""The study file: what to forecast, where, and from what."""
