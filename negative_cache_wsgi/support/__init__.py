"""Threads and connection pools."""
