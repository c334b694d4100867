"""Stage 1 of grounding, which chooses the frames that the model will see."""
