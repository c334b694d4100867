"""VBench-Long (arXiv 2411.13503), which cuts each video into clips and scores each clip as plain VBench does."""
