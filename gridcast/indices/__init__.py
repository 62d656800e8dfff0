"""Potential evapotranspiration and drought indices."""
