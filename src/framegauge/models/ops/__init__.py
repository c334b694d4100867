"""Operations on tensors that have no weights of their own: colour, flow, warping."""
