"""Monthly forecasts of single series."""
