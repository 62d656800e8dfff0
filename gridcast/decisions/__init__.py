"""What a forecast means for zones, and for those who act on it."""
