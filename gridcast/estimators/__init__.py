"""scikit-learn regressors shared by series and grid forecasts."""
