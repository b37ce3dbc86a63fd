"""Tells an operator the saving and the risk, on a terminal or as a page."""
