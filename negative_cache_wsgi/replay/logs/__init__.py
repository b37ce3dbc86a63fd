"""Reads access logs, whatever wrote them, as one `Line` for each request."""

from .line import Line
from .reader import Logs, Unreadable

__all__ = ["Line", "Logs", "Unreadable"]
