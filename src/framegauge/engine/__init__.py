"""The engine, which runs many metrics on each video, in this process or on Ray, and stores the results."""
