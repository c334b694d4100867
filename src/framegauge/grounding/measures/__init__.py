"""Ways to score predictions."""
