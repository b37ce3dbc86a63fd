"""Carries out the rules on a store, for any protocol."""
