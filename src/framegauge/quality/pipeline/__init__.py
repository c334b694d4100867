"""The steps of a quality run, from the user's arguments to an up-to-date results folder."""
