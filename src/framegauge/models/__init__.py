"""Weights, networks, optical flow and chat back ends, which take arrays and return arrays or text."""
