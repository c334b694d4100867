"""Finding videos, reading prompts, and matching the two."""
