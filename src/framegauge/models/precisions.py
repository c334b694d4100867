"""The names of the precisions that networks can run at."""

REFERENCE = "reference"
"""This precision copies the reference implementations on a GPU.

CLIP runs in float16, and every other network in float32 with TF32 convolutions.
"""
PRECISIONS = ("auto", "float32", "float16", "bfloat16", REFERENCE)
