"""Scanning and decoding videos, and building views of their frames. No other package opens a video."""
