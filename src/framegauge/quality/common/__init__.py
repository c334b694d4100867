"""The parts that several suites share: curves, frame sampling, optical flow, the judge and checkpoints."""
