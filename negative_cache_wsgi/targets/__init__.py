"""Targets: the URLs that the site renders, their verdicts, and reopening gone ones."""
