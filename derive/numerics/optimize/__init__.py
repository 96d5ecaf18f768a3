"""Minima, roots and peaks."""
