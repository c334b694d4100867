"""The files of a quality results folder. No other package knows their names or keys."""
