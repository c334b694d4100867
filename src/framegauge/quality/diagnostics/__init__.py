"""The diagnostics that run on every video, in any suite. They need no neural network, and change no score."""
