"""The types that grounding works on: items, tasks, segments and scores."""
