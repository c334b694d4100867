"""Tensor operations that have no weights of their own, such as colour conversion, optical flow and warping."""
