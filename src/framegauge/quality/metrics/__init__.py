"""One file a measurement. Drift is one more summary of the same stored values."""
