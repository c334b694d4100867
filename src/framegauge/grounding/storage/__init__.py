"""The files of a grounding run: its manifest, prediction log and metrics, and the archive of earlier runs."""
