"""Weights, networks, optical flow and chat back ends: arrays in, arrays or text out."""
