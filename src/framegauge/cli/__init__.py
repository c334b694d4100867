"""Arguments, one library call, an exit code."""
