"""The steps of a quality run, from what the user asked for to a results folder that is up to date."""
