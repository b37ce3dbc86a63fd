"""Runs access logs through the cache's rules."""
