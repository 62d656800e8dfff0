"""From observations and predictors to hindcasts and forecasts."""
