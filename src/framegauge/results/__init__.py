"""What an evaluation gives, in one form for every job: scores, notes, provenance, ranks and comparisons."""
