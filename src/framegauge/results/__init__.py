"""The form that quality and grounding results share: scores, notes, provenance, ranks and comparisons."""
