"""Reads access logs, whatever wrote them, as batches of `Line`."""

from .line import Line
from .reader import Logs, Unreadable

__all__ = ["Line", "Logs", "Unreadable"]
