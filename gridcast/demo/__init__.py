"""A synthetic climate with a planted signal, and the study that forecasts it."""
