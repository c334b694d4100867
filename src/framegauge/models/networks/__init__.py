"""The neural networks that metrics use, and the code that reads their checkpoints."""
