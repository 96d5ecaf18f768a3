"""Bounded symbolic work that knows nothing of statistics."""
