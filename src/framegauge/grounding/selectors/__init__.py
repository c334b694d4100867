"""Ways to choose frames."""
