"""Stage 2 of grounding, which asks a model when each action or sentence happens."""
